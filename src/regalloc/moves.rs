//! Turns a parallel copy into moves that run one after another.

/// One step of a copy between physical registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    Copy { to: u16, from: u16 },
    Swap(u16, u16),
}

/// The steps that give each first register of a pair what the second held. No move is onto itself.
pub fn sequence(mut pairs: Vec<(u16, u16)>) -> Vec<Move> {
    let mut moves = Vec::new();
    loop {
        pairs.retain(|(to, from)| to != from);
        let unread = pairs.iter().position(|&(to, _)| pairs.iter().all(|&(_, from)| from != to));
        if pairs.is_empty() {
            return moves;
        }
        let (to, from) = pairs.remove(unread.unwrap_or(0));
        if unread.is_some() {
            moves.push(Move::Copy { to, from });
        } else {
            // Only cycles remain.
            moves.push(Move::Swap(to, from));
            pairs.iter_mut().filter(|pair| pair.1 == to).for_each(|pair| pair.1 = from);
        }
    }
}
