//! Constants that no immediate can stand for, and the words of buffers that nothing writes.

use super::emit::{Derived, Emitter, Virtual};
use super::operand::{Operand, Target};
use crate::regalloc::{Action, Inst, Tuple};
use crate::target::i965::abi::Surface;
use crate::target::i965::isa::{
    Cache, Destination, Generation, Instruction, Message, Opcode, Options, Place, REGISTER_BYTES, Send,
    Source, Type,
};
use hashbrown::HashMap;

/// The bytes of a buffer that are loaded together.
const BLOCK_BYTES: u32 = 64;

/// A register of constants. It is filled where it is first needed, with all that it comes to hold.
pub struct Pool {
    tuple: Tuple,
    /// Those that fit a packed immediate go last, and so share one.
    words: [Option<u32>; 8],
    last_use: u32,
    /// The code that it dominates has ended.
    is_closed: bool,
}

#[derive(Default)]
pub struct Pools {
    pub all: Vec<Pool>,
    /// The latest pool and word of each constant.
    places: HashMap<u32, (usize, usize)>,
}

impl Pools {
    pub fn close_from(&mut self, first: usize) {
        self.all[first..].iter_mut().for_each(|pool| pool.is_closed = true);
    }
}

impl Pool {
    /// The moves that fill it, given its first byte.
    pub fn moves(&self, start: u16, generation: Generation) -> Vec<Instruction> {
        let mut moves = Vec::new();
        let mut fill = |opcode, width, word: usize, ty, source| {
            let dst = Destination::new(Place::General(start + 4 * word as u16), ty);
            moves.push(Instruction::new(opcode, width, dst, &[source]).with(Options::NO_MASK));
        };
        for (quad, words) in self.words.chunks(4).enumerate() {
            let bits = [0, 1, 2, 3].map(|at| words[at].unwrap_or(0));
            let packed = Operand::constants(Type::F, &bits).filter(|_| words.iter().flatten().count() > 1);
            if let Some(packed) = packed {
                fill(Opcode::Mov, 4, 4 * quad, Type::F, packed.source);
                continue;
            }
            for at in [0, 2] {
                let (opcode, ty) = match generation {
                    Generation::Haswell => (Opcode::Dim, Type::DF),
                    Generation::Broadwell => (Opcode::Mov, Type::UQ),
                };
                let wide =
                    Source { place: Place::Wide([bits[at], bits[at + 1]]), ..Source::immediate(ty, 0) };
                match (words[at], words[at + 1]) {
                    (Some(_), Some(_)) => fill(opcode, 1, 4 * quad + at, ty, wide),
                    (Some(only), _) | (_, Some(only)) => {
                        let word = 4 * quad + at + usize::from(words[at].is_none());
                        fill(Opcode::Mov, 1, word, Type::UD, Source::immediate(Type::UD, only));
                    }
                    _ => {}
                }
            }
        }
        moves
    }
}

impl Emitter<'_> {
    fn open_pool(&mut self) -> usize {
        let (tuple, number) = (self.raw(1), self.pools.all.len());
        let instruction = Instruction::branch(Opcode::Nop, 1);
        let fill = Inst::new(
            Action::Machine(Virtual { instruction, reads_memory: false, pool: Some(number) }),
            &[tuple],
            &[],
        );
        match self.outermost.filter(|_| self.budget.hoists) {
            Some(block) => {
                let insts = &mut self.code.blocks[block].insts;
                insts.insert(insts.len() - 1, fill);
                self.unmasked.pop();
            }
            None => self.push(fill),
        }
        self.pools.all.push(Pool { tuple, words: [None; 8], last_use: self.now, is_closed: false });
        number
    }

    /// A register that holds a constant.
    pub fn pooled(&mut self, bits: u32, ty: Type) -> Operand {
        let is_usable = |pool: &Pool| !pool.is_closed && pool.last_use + 4 * self.budget.life >= self.now;
        let known =
            self.pools.places.get(&bits).copied().filter(|&(pool, _)| is_usable(&self.pools.all[pool]));
        let has_room =
            self.pools.all.last().is_some_and(|last| is_usable(last) && last.words.contains(&None));
        let (number, word) = known.unwrap_or_else(|| {
            let number = if has_room { self.pools.all.len() - 1 } else { self.open_pool() };
            let (words, packs) =
                (&mut self.pools.all[number].words, Operand::constants(Type::F, &[bits, 0]).is_some());
            let mut free = (0..words.len()).filter(|&at| words[at].is_none());
            let word = if packs { free.next_back() } else { free.next() }.expect("the pool has room");
            words[word] = Some(bits);
            self.pools.places.insert(bits, (number, word));
            (number, word)
        });
        self.pools.all[number].last_use = self.now;
        self.shared(self.pools.all[number].tuple, 4 * word as u16, ty)
    }

    /// The byte of the registers that a byte of a buffer has been pushed to.
    pub fn pushed(&self, surface: Surface, offset: u32) -> Option<u16> {
        self.payload.pushed.iter().filter(|(range, _)| range.surface == surface).find_map(
            |&(range, first)| {
                let within = offset.wrapping_sub(range.offset);
                (within < u32::from(range.registers * REGISTER_BYTES))
                    .then(|| first * REGISTER_BYTES + within as u16)
            },
        )
    }

    /// A word of a buffer that nothing writes: where it was pushed, or else in a block that is loaded now.
    pub fn settled(&mut self, surface: Surface, offset: u32, ty: Type) -> Operand {
        if let Some(byte) = self.pushed(surface, offset) {
            return self.given_word(byte, ty);
        }
        let start = offset - offset % BLOCK_BYTES;
        let block = self.derive(Derived::Block(surface, start), |this| {
            let (header, registers) = (this.raw(1), BLOCK_BYTES as u16 / REGISTER_BYTES);
            this.emit_unmasked(
                Opcode::Mov,
                8,
                Target::at(header, 0, Type::UD),
                &[Operand::constant(Type::UD, start / 16)],
            );
            let message = Message::BlockRead {
                cache: Cache::Constant,
                owords: (BLOCK_BYTES / 16) as u8,
                aligned: true,
            };
            let surface = this.bindings.surface(surface, 1).expect("its load has placed it");
            let send =
                Send { message, surface, header: true, length: 1, response: registers as u8, end: false };
            let block = this.raw(registers);
            this.send(send, 8, Options::NO_MASK, (header, 0), Some(block));
            this.read(block, Type::UD)
        });
        self.shared(block.tuple.expect("a block is in registers"), (offset - start) as u16, ty)
    }
}
