//! Moves arithmetic up to its operands, where that ends their lives much sooner.
//!
//! A sum that the optimiser has regrouped is placed where it is read, and would hold all its terms until then.

use crate::cfg::walk;
use crate::ir::{Block, Function, Inst, Kind, Op, Stmt, Type, Value};
use cranelift_entity::SecondaryMap;

/// Over fewer statements the input's order is kept, since it leaves loads time to arrive.
const FAR: usize = 96;

/// What is known of a value while the block that defines it is reordered.
#[derive(Clone, Copy)]
struct Life {
    /// The indices of the statements that it, and its latest reader so far, come straight after.
    start: usize,
    end: usize,
    unseen_reads: u32,
    holds_register: bool,
}

type Lives = SecondaryMap<Value, Option<Life>>;

pub fn run(function: &mut Function) {
    let mut reads = SecondaryMap::<Value, u32>::with_capacity(function.values.len());
    walk::uses(&function.body, function, &mut |value| reads[value] += 1);
    let (mut body, mut lives) = (std::mem::take(&mut function.body), Lives::new());
    body.for_each_block_mut(&mut |block| {
        if block.stmts.len() > 2 && walk::size(block) > FAR {
            reorder(block, function, &reads, &mut lives);
        }
    });
    function.body = body;
}

/// Whether its readers take its operand instead.
fn is_folded(kind: Kind) -> bool {
    matches!(kind, Kind::Pure(Op::NegSource | Op::AbsSource | Op::Bitcast | Op::Extract))
}

/// The first statement after which an operation can take over the register of an operand.
fn takeover(inst: &Inst, lives: &Lives) -> Option<usize> {
    let is_last_read = |&(arg, life): &(Value, Life)| {
        life.holds_register
            && inst.args.iter().filter(|&&other| other == arg).count() == life.unseen_reads as usize
    };
    inst.args
        .iter()
        .filter_map(|&arg| Some((arg, lives[arg]?)))
        .filter(is_last_read)
        .map(|(_, life)| life.end)
        .min()
}

fn reorder(block: &mut Block, function: &Function, reads: &SecondaryMap<Value, u32>, lives: &mut Lives) {
    let (mut times, mut homes) = (vec![0], Vec::with_capacity(block.stmts.len()));
    for (at, stmt) in block.stmts.iter().enumerate() {
        times.push(times[at] + 1 + stmt.blocks().iter().map(walk::size).sum::<usize>());
        // What is loaded may lie in scalar registers, or be loaded only once it is needed.
        let (mut home, mut holds_register) = (at, !matches!(stmt, Stmt::Inst(_)));
        if let &Stmt::Inst(value) = stmt
            && let inst = &function[value]
            && matches!(inst.kind, Kind::Pure(_))
            && inst.ty != Type::BOOL
        {
            let (ready, takeover) =
                (inst.args.iter().filter_map(|&arg| Some(lives[arg]?.start)).max(), takeover(inst, lives));
            holds_register = takeover.is_some() || !is_folded(inst.kind);
            let earliest = ready.max(takeover).filter(|_| takeover.is_some() || !holds_register);
            home = earliest.filter(|&earliest| times[at] - times[earliest] >= FAR).unwrap_or(at);
        }
        let mut read = |value: Value| {
            if let Some(life) = &mut lives[value] {
                (life.end, life.unseen_reads) = (life.end.max(home), life.unseen_reads - 1);
            }
        };
        walk::own_uses(stmt, function, &mut read);
        stmt.blocks().iter().for_each(|inner| walk::uses(inner, function, &mut read));
        for &value in defined(stmt) {
            let holds_register = holds_register && function[value].ty != Type::BOOL;
            lives[value] = Some(Life { start: home, end: home, unseen_reads: reads[value], holds_register });
        }
        homes.push(home);
    }
    block.stmts.iter().flat_map(defined).for_each(|&value| lives[value] = None);
    if !homes.is_sorted() {
        let mut stmts: Vec<_> = homes.into_iter().zip(std::mem::take(&mut block.stmts)).collect();
        stmts.sort_by_key(|&(home, _)| home);
        block.stmts = stmts.into_iter().map(|(_, stmt)| stmt).collect();
    }
}

fn defined(stmt: &Stmt) -> &[Value] {
    if let Stmt::Inst(value) = stmt { std::slice::from_ref(value) } else { stmt.results() }
}
