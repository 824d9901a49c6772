//! Works out the targets of branches from how they nest.

use super::{Control, Illegal, Instruction, Opcode, Options};

/// An `if`, a loop or the whole program, while its end is still to come.
#[derive(Default)]
struct Open {
    /// The index of the `if`, or of the loop's first instruction.
    start: usize,
    is_loop: bool,
    otherwise: Option<usize>,
    /// The branches that jump to the end of this block, or to its next halt, if no channel is left.
    skipping: Vec<usize>,
    /// The loop's breaks and continues.
    leaving: Vec<usize>,
}

/// Gives each branch its targets, and removes each [`Opcode::Do`].
///
/// If there are halts, the last must be outside all blocks and have no predicate. The others' channels resume after it.
pub fn link(mut program: Vec<Instruction>) -> Result<Vec<Instruction>, Illegal> {
    let (mut current, mut outer, mut halts) = (Open::default(), Vec::<Open>::new(), Vec::new());
    let mut targets = vec![[0; 2]; program.len()];
    let mut length = 0;
    for read in 0..program.len() {
        let (opcode, at) = (program[read].opcode, length);
        program[at] = program[read];
        length += usize::from(opcode != Opcode::Do);
        let misplaced = || Illegal::new(&program, at, "its blocks do not nest");
        match opcode {
            Opcode::If | Opcode::Do => {
                let inner = Open { start: at, is_loop: opcode == Opcode::Do, ..Open::default() };
                outer.push(std::mem::replace(&mut current, inner));
            }
            Opcode::Else | Opcode::EndIf | Opcode::While => {
                let is_repeated = opcode == Opcode::Else && current.otherwise.is_some();
                if outer.is_empty() || current.is_loop != (opcode == Opcode::While) || is_repeated {
                    return Err(misplaced());
                }
                current.skipping.drain(..).for_each(|branch| targets[branch][0] = at);
                if opcode == Opcode::Else {
                    current.otherwise = Some(at);
                    continue;
                }
                let closed = std::mem::replace(&mut current, outer.pop().unwrap_or_default());
                closed.leaving.iter().for_each(|&branch| targets[branch][1] = at);
                if opcode == Opcode::While {
                    targets[at] = [closed.start; 2];
                } else {
                    targets[closed.start] = [closed.otherwise.map_or(at, |otherwise| otherwise + 1), at];
                    if let Some(otherwise) = closed.otherwise {
                        let has_branch_control = program[otherwise].has(Options::ACCUMULATE);
                        targets[otherwise] = [at - usize::from(has_branch_control), at];
                    }
                    targets[at] = [at + 1; 2];
                    current.skipping.push(at);
                }
            }
            Opcode::Break | Opcode::Continue => {
                current.skipping.push(at);
                let mut around = std::iter::once(&mut current).chain(outer.iter_mut().rev());
                around.find(|open| open.is_loop).ok_or_else(misplaced)?.leaving.push(at);
            }
            // The chip needs each halt to be reached, even with no channel left.
            Opcode::Halt => {
                current.skipping.drain(..).for_each(|branch| targets[branch][0] = at);
                current.skipping.push(at);
                halts.push(at);
            }
            _ => {}
        }
    }
    if !outer.is_empty() {
        return Err(Illegal::new(&program, current.start.min(program.len() - 1), "its block does not end"));
    }
    program.truncate(length);
    let resume = halts.last().map_or(0, |last| last + 1);
    halts.iter().for_each(|&halt| targets[halt][1] = resume);
    // The last halt has nothing further to jump to.
    for branch in current.skipping.into_iter().filter(|&branch| program[branch].opcode == Opcode::Halt) {
        targets[branch][0] = resume;
    }
    for (instruction, [next, join]) in program.iter_mut().zip(targets).filter(|(it, _)| it.opcode.is_branch())
    {
        let join = if instruction.opcode == Opcode::EndIf { next } else { join };
        instruction.control = Control::Jump { next: next as u32, join: join as u32 };
    }
    Ok(program)
}
