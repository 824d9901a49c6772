//! Finds the loads that one wider access can serve.

use crate::ir::{Declarations, Effect, Function, Kind, Located, Stmt, Transfer, Type, Value, spv};
use smallvec::SmallVec;

/// How many statements ahead companions are looked for.
const WINDOW: usize = 160;

/// A [`Located`] access of a lowered function.
#[derive(Clone, Copy)]
pub struct Access {
    pub located: Located,
    pub storage: spv::StorageClass,
    pub root: Value,
    /// The offset that is not a constant, if there is one.
    pub varying: Option<Value>,
    pub offset: u32,
    /// The type that is loaded or stored.
    pub ty: Type,
}

impl Access {
    pub fn of(function: &Function, declarations: &Declarations, value: Value) -> Option<Self> {
        Self::of_inst(function, declarations, &function[value])
    }

    pub fn of_inst(function: &Function, declarations: &Declarations, inst: &crate::ir::Inst) -> Option<Self> {
        let Kind::Intrinsic(id) = inst.kind else { return None };
        let located = Located::of(&declarations.intrinsics[id])?;
        let [settled, offset] =
            [1, 2].map(|at| function.integer(inst.args[at], declarations).map(|bytes| bytes as u32));
        Some(Self {
            located,
            storage: declarations.pointee(function[inst.args[0]].ty)?.0,
            root: inst.args[0],
            varying: settled.is_none().then_some(inst.args[1]),
            offset: offset?.wrapping_add(settled.unwrap_or(0)),
            ty: inst.args.get(3).map_or(inst.ty, |&stored| function[stored].ty),
        })
    }

    pub fn bytes(&self) -> u32 {
        self.ty.shape().map_or(4, |shape| u32::from(shape.scalar.bits).div_ceil(8))
    }

    /// Whether it lies in a storage buffer, by a descriptor or a device address.
    pub fn is_in_buffer(&self) -> bool {
        matches!(self.storage, spv::StorageClass::StorageBuffer | spv::StorageClass::PhysicalStorageBuffer)
    }

    /// Whether both may reach one byte from one invocation. Any two buffers may be the same.
    pub fn may_overlap(&self, other: &Self) -> bool {
        if (self.root, self.varying) == (other.root, other.varying) {
            return self.offset.wrapping_sub(other.offset) < other.bytes()
                || other.offset.wrapping_sub(self.offset) < self.bytes();
        }
        (self.storage == other.storage || self.is_in_buffer() && other.is_in_buffer())
            && (self.root == other.root || self.located.unit == 0)
    }

    /// Whether both move whole words in the same way, at a constant distance from each other.
    pub fn goes_with(&self, other: &Self) -> bool {
        let key = |own: &Self| {
            (own.root, own.varying, own.located.transfer, own.located.is_coherent, own.offset % 4)
        };
        key(self) == key(other)
            && self.bytes() == 4
            && other.bytes() == 4
            && self.stands_or_falls_with(other.offset)
    }

    /// Whether its address is below zero only if that at another offset is, and the reverse.
    ///
    /// Shaders read `a[i - 1]` at `i = 0` and ignore the result. Hardware would then drop all that is reached from there.
    pub fn stands_or_falls_with(&self, offset: u32) -> bool {
        let block = |offset: u32| (offset as i32).div_euclid(self.located.alignment.into()).min(0);
        self.storage == spv::StorageClass::Workgroup || block(self.offset) == block(offset)
    }
}

/// The loads among the statements `after` a load that go with it and could run in its place, with their
/// distances from it in words.
pub fn companions(
    function: &Function,
    declarations: &Declarations,
    load: &Access,
    after: &[Stmt],
) -> SmallVec<[(i32, Value); 8]> {
    let (mut found, mut stores) = (SmallVec::new(), SmallVec::<[Access; 4]>::new());
    for stmt in after.iter().take(WINDOW) {
        let &Stmt::Inst(value) = stmt else { break };
        let Kind::Intrinsic(id) = function[value].kind else { continue };
        match Access::of(function, declarations, value) {
            Some(other) if other.goes_with(load) && !stores.iter().any(|store| store.may_overlap(&other)) => {
                found.push((other.offset.wrapping_sub(load.offset) as i32 / 4, value));
            }
            Some(other) => stores.extend(
                (other.located.transfer == Transfer::Store && !load.located.is_read_only).then_some(other),
            ),
            _ if load.located.is_read_only || declarations.intrinsics[id].effect < Effect::Shared => {}
            _ => break,
        }
    }
    found
}
