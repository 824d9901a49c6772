//! Register pressure on any GPU: the scalar values that are live at each instruction.

use cranelift_entity::SecondaryMap;
use shaderegg::Module;
use shaderegg::ir::{Block, Function, Stmt, Value};

/// The pressure throughout each live function in turn. Arms count one after the other, as a wave runs them.
pub fn of(module: &Module) -> Vec<u32> {
    module.live_functions().into_iter().flat_map(|id| of_function(&module.functions[id])).collect()
}

fn of_function(function: &Function) -> Vec<u32> {
    let mut ranges = Ranges { function, now: 1, spans: SecondaryMap::new(), loops: Vec::new() };
    ranges.block(&function.body);
    let mut changes = vec![0i32; ranges.now + 1];
    for (value, &(start, end)) in ranges.spans.iter().filter(|(_, (start, end))| 0 < *start && start < end) {
        let lanes = function[value].ty.shape().map_or(0, |shape| shape.lanes() as i32);
        changes[start] += lanes;
        changes[end] -= lanes;
    }
    let live = |sum: &mut i32, change: i32| {
        *sum += change;
        Some(*sum as u32)
    };
    changes.into_iter().scan(0, live).collect()
}

struct Ranges<'f> {
    function: &'f Function,
    now: usize,
    /// When each value is defined, or 0 for a constant, and when it is last needed.
    spans: SecondaryMap<Value, (usize, usize)>,
    /// When each open loop starts, and the values from just outside that must outlast it.
    loops: Vec<(usize, Vec<Value>)>,
}

impl Ranges<'_> {
    fn define(&mut self, values: &[Value]) {
        values.iter().for_each(|&value| self.spans[value].0 = self.now);
        self.now += 1;
    }

    fn read(&mut self, values: &[Value]) {
        for &value in values {
            let defined = self.spans[value].0;
            match self.loops.iter_mut().find(|(start, _)| defined < *start) {
                Some((_, carried)) => carried.push(value),
                None => self.spans[value].1 = self.now,
            }
        }
    }

    fn block(&mut self, block: &Block) {
        for stmt in &block.stmts {
            match stmt {
                Stmt::Inst(value) => self.read(&self.function[*value].args),
                Stmt::Branch(branch) => {
                    self.read(&[branch.selector]);
                    branch.arms.iter().for_each(|arm| self.block(arm));
                }
                Stmt::Loop(repeat) => {
                    self.read(&repeat.inits);
                    self.loops.push((self.now, Vec::new()));
                    self.define(&repeat.params);
                    self.block(&repeat.body);
                    let (_, carried) = self.loops.pop().expect("this loop");
                    carried.into_iter().for_each(|value| self.spans[value].1 = self.now);
                }
            }
            self.define(stmt.results());
        }
        self.read(&block.exit.args);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn peak(code: &str) -> Option<u32> {
        of(&Module::from_text(&format!("input a b: f32x4\noutput o: f32x4\n{code}")).unwrap())
            .into_iter()
            .max()
    }

    #[test]
    fn a_value_counts_until_its_last_use() {
        assert_eq!(peak("store @o *a\nstore @o *b"), Some(4));
        assert_eq!(peak("%a = load @a\n%b = load @b\nstore @o %a\nstore @o %b"), Some(8));
    }

    #[test]
    fn a_value_from_outside_counts_throughout_a_loop() {
        assert_eq!(
            peak("%a = load @a\nloop {\nstore @o %a\n%b = load @b\nstore @o %b\ncontinue\n}"),
            Some(8)
        );
    }
}
