//! The opcode that loads or stores so many bytes of each kind of memory.

use crate::backend::vectorise::Access;
use crate::ir::spv::StorageClass;
use crate::target::amd::isa::Opcode::{self, *};

/// A narrow opcode for a byte, a signed byte, a half and a signed half, and then one for each count of words.
type BySize = [Opcode; 8];

const BUFFER_LOADS: BySize = [
    buffer_load_ubyte,
    buffer_load_sbyte,
    buffer_load_ushort,
    buffer_load_sshort,
    buffer_load_dword,
    buffer_load_dwordx2,
    buffer_load_dwordx3,
    buffer_load_dwordx4,
];
const BUFFER_STORES: BySize = [
    buffer_store_byte,
    buffer_store_byte,
    buffer_store_short,
    buffer_store_short,
    buffer_store_dword,
    buffer_store_dwordx2,
    buffer_store_dwordx3,
    buffer_store_dwordx4,
];
const SCRATCH_LOADS: BySize = [
    scratch_load_ubyte,
    scratch_load_sbyte,
    scratch_load_ushort,
    scratch_load_sshort,
    scratch_load_dword,
    scratch_load_dwordx2,
    scratch_load_dwordx3,
    scratch_load_dwordx4,
];
const SCRATCH_STORES: BySize = [
    scratch_store_byte,
    scratch_store_byte,
    scratch_store_short,
    scratch_store_short,
    scratch_store_dword,
    scratch_store_dwordx2,
    scratch_store_dwordx3,
    scratch_store_dwordx4,
];
const GLOBAL_LOADS: BySize = [
    global_load_ubyte,
    global_load_sbyte,
    global_load_ushort,
    global_load_sshort,
    global_load_dword,
    global_load_dwordx2,
    global_load_dwordx3,
    global_load_dwordx4,
];
const GLOBAL_STORES: BySize = [
    global_store_byte,
    global_store_byte,
    global_store_short,
    global_store_short,
    global_store_dword,
    global_store_dwordx2,
    global_store_dwordx3,
    global_store_dwordx4,
];
const LDS_LOADS: BySize =
    [ds_read_u8, ds_read_i8, ds_read_u16, ds_read_i16, ds_read_b32, ds_read_b64, ds_read_b96, ds_read_b128];
const LDS_STORES: BySize = [
    ds_write_b8,
    ds_write_b8,
    ds_write_b16,
    ds_write_b16,
    ds_write_b32,
    ds_write_b64,
    ds_write_b96,
    ds_write_b128,
];

pub fn buffer_load(words: u32) -> Opcode {
    BUFFER_LOADS[3 + words as usize]
}

pub fn scratch_transfer(is_load: bool, words: u8) -> Opcode {
    (if is_load { SCRATCH_LOADS } else { SCRATCH_STORES })[3 + usize::from(words)]
}

pub fn is_scratch(access: &Access) -> bool {
    access.storage == StorageClass::Private && !access.located.is_read_only
}

/// The opcode that moves so many bytes.
pub fn opcode_for(access: &Access, is_load: bool, bytes: u32, is_signed: bool) -> Opcode {
    let tables = match access.storage {
        StorageClass::Workgroup => [LDS_STORES, LDS_LOADS],
        StorageClass::PhysicalStorageBuffer => [GLOBAL_STORES, GLOBAL_LOADS],
        _ if is_scratch(access) => [SCRATCH_STORES, SCRATCH_LOADS],
        _ => [BUFFER_STORES, BUFFER_LOADS],
    };
    tables[usize::from(is_load)]
        [if bytes < 4 { 2 * (bytes as usize - 1) + usize::from(is_signed) } else { 3 + bytes as usize / 4 }]
}
