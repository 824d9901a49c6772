//! Chooses the parts of buffers that a thread starts with in registers.

use super::survey::Survey;
use crate::target::i965::abi::{Dispatch, Payload, Pushed, Stage};
use crate::target::i965::isa::REGISTER_BYTES;
use std::cmp::Reverse;
use std::collections::BTreeMap;

const BYTES: u32 = REGISTER_BYTES as u32;
/// The inputs and the pushed constants leave room for the last message.
const PAYLOAD_REGISTERS: u32 = 96;

/// The registers that are read most, at most `budget` of them, and the gaps that join them into few enough ranges.
pub fn choose(survey: &Survey, budget: usize) -> Vec<Pushed> {
    let mut reads = BTreeMap::<(usize, u32), u32>::new();
    for &(surface, offset) in &survey.settled_words {
        if let Some(number) = survey.pushable.iter().position(|&own| own == surface) {
            *reads.entry((number, offset / BYTES)).or_default() += 1;
        }
    }
    let (most, input_registers) = match (survey.dispatch, survey.interface.stage) {
        (Dispatch::Vec4, _) => (Payload::MAX_PUSHED / 2, 0),
        (_, Stage::Vertex) => (Payload::MAX_PUSHED, survey.interface.input_words()),
        _ => (Payload::MAX_PUSHED, survey.interface.input_words() / 2 + 16),
    };
    let most = u32::from(most).min(PAYLOAD_REGISTERS.saturating_sub(input_registers));
    let mut wanted = Vec::from_iter(reads);
    wanted.sort_by_key(|&(_, reads)| Reverse(reads));
    wanted.truncate(budget.min(most as usize));
    wanted.sort_unstable();
    // Each is a surface, its first register and its end, and how many of those are read.
    let mut ranges: Vec<_> =
        wanted.iter().map(|&((surface, first), _)| (surface, first, first + 1, 1)).collect();
    let count = if survey.interface.stage == Stage::Compute { 1 } else { Payload::MAX_RANGES };
    loop {
        let spare = most - ranges.iter().map(|own| own.2 - own.1).sum::<u32>();
        let neighbours = ranges.windows(2).zip(0..).filter(|(pair, _)| pair[0].0 == pair[1].0);
        match neighbours.map(|(pair, at)| (pair[1].1 - pair[0].2, at)).min() {
            Some((gap, at)) if gap == 0 || gap <= spare && ranges.len() > count => {
                let (_, _, end, read) = ranges.remove(at + 1);
                (ranges[at].2, ranges[at].3) = (end, ranges[at].3 + read);
            }
            _ if ranges.len() > count => {
                _ = ranges.remove((0..ranges.len()).min_by_key(|&at| ranges[at].3).unwrap_or(0))
            }
            _ => break,
        }
    }
    let pushed = |(surface, first, end, _): (usize, u32, u32, u32)| Pushed {
        surface: survey.pushable[surface],
        offset: first * BYTES,
        registers: (end - first) as u16,
    };
    ranges.into_iter().map(pushed).collect()
}
