//! Blocks where the arms of an `if` meet ahead of its merge block, as in `if (a || b)` without a flag.

use super::Result;
use super::body::Body;
use super::structure::BasicBlock;
use crate::ir::spv::Op;
use hashbrown::{HashMap, HashSet};

impl<'w> BasicBlock<'w> {
    /// The targets of a branch that is no switch, each once.
    fn targets(&self) -> &'w [u32] {
        match (self.terminator.opcode, self.terminator.operands) {
            (Op::Branch, targets) => targets,
            (Op::BranchConditional, operands) => &operands[1..2 + usize::from(operands[1] != operands[2])],
            _ => &[],
        }
    }
}

impl Body<'_, '_> {
    /// Finds the blocks that several branches reach, though no merge instruction names them.
    pub(super) fn find_joins(&mut self) {
        let mut arrivals: HashMap<u32, i32> = HashMap::with_capacity(self.blocks.len());
        for block in &self.blocks {
            block.targets().iter().for_each(|&target| *arrivals.entry(target).or_default() += 1);
        }
        for (block, merge) in self.blocks.iter().filter_map(|block| Some((block, block.merge?))) {
            let is_loop = merge.opcode == Op::LoopMerge;
            // One arrival at a loop's header is its back edge.
            *arrivals.entry(block.label).or_default() -= i32::from(is_loop);
            merge.operands[..1 + usize::from(is_loop)].iter().for_each(|named| _ = arrivals.remove(named));
        }
        self.joins = arrivals.into_iter().filter(|&(_, count)| count > 1).map(|(label, _)| label).collect();
    }

    /// The joins that the selection at `header` reaches before any enclosing region ends, last first.
    pub(super) fn joins_within(&mut self, header: u32) -> Result<Vec<u32>> {
        let (mut found, mut seen) = (Vec::new(), HashSet::new());
        let targets = if self.joins.is_empty() { &[] } else { self.block(header)?.targets() };
        let mut pending: Vec<(u32, bool)> = targets.iter().map(|&target| (target, false)).collect();
        while let Some((label, is_finished)) = pending.pop() {
            if is_finished {
                found.push(label);
            } else if !self.is_scope(label) && seen.insert(label) {
                pending.extend(self.joins.contains(&label).then_some((label, true)));
                let block = self.block(label)?;
                let next = block.merge.map_or(block.targets(), |merge| &merge.operands[..1]);
                pending.extend(next.iter().map(|&target| (target, false)));
            }
        }
        Ok(found)
    }
}
