//! An instruction on physical registers.

use smallvec::SmallVec;

use super::{
    Control, Counter, Format, Kind, Memory, Modifiers, Opcode, Operand, Reg, Span, Traits, WaveSize,
};

/// An instruction on physical registers. The encoder chooses between the short and the VOP3 form.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    /// The operation.
    pub opcode: Opcode,
    /// The result. That of a buffer or image atomic is the register of its data, with `glc`.
    pub dst: Option<Reg>,
    /// The lane mask that an opcode with [`Traits::CARRY_OUT`] writes.
    pub carry: Option<Reg>,
    /// For arithmetic, the sources as in assembly, with the mask of `v_cndmask_b32` and a carry. Otherwise:
    ///
    /// | Format | Sources |
    /// | --- | --- |
    /// | SMEM | base or descriptor, offset register or `Off` |
    /// | DS | address, data.. |
    /// | MUBUF, MTBUF | address or `Off`, descriptor, scalar offset, data.. |
    /// | GLOBAL, SCRATCH | vector address, scalar base or `Off`, data.. |
    /// | MIMG | descriptor, sampler or `Off`, data or `Off`, then each address register |
    /// | VINTRP | a barycentric; for `v_interp_mov_f32` the constant 0 (P10), 1 (P20) or 2 (P0) |
    /// | EXP | four, each a register or `Off` |
    pub sources: SmallVec<[Operand; 4]>,
    /// The modifiers of vector arithmetic.
    pub modifiers: Modifiers,
    /// The other fields.
    pub control: Control,
}

impl Instruction {
    /// An instruction without a carry or modifiers. Packed sources are read in their natural order.
    pub fn new(opcode: Opcode, dst: Option<Reg>, sources: &[Operand]) -> Self {
        let packed = opcode.format() == Format::Vop3p && !opcode.is_mixed_precision();
        let op_sel_hi = if packed { (1 << sources.len()) - 1 } else { 0 };
        let modifiers = Modifiers { op_sel_hi, ..Modifiers::default() };
        Self { opcode, dst, carry: None, sources: sources.into(), modifiers, control: Control::None }
    }

    /// The same with these other fields.
    #[must_use]
    pub fn with(self, control: Control) -> Self {
        Self { control, ..self }
    }

    /// The 16 bits of a SOPK or SOPP instruction: 0 if it was given none.
    pub fn immediate(&self) -> u16 {
        if let Control::Immediate(bits) = self.control { bits } else { 0 }
    }

    /// The fields of a memory access: the defaults if it was given none.
    pub fn memory(&self) -> Memory {
        if let Control::Memory(memory) = self.control { memory } else { Memory::default() }
    }

    /// What source `index` holds.
    pub fn source_kind(&self, index: usize) -> Kind {
        self.opcode.info().sources().get(index).copied().unwrap_or(Kind::B32)
    }

    /// How many registers the result takes.
    pub fn dst_size(&self, wave: WaveSize) -> u8 {
        match self.opcode.info().dst {
            Kind::Varies if self.opcode == Opcode::image_atomic_cmpswap => self.image_data_size() / 2,
            Kind::Varies => self.image_data_size(),
            kind => kind.registers(wave),
        }
    }

    /// How many registers source `index` takes.
    pub fn source_size(&self, index: usize, wave: WaveSize) -> u8 {
        match (self.source_kind(index), self.opcode.format()) {
            (Kind::Varies, Format::Mimg) => self.image_data_size(),
            (Kind::Varies, Format::Global) => 1 + u8::from(self.sources.get(1) == Some(&Operand::Off)),
            (Kind::Varies, _) => u8::from(self.memory().offen) + u8::from(self.memory().idxen),
            (kind, _) => kind.registers(wave),
        }
    }

    fn image_data_size(&self) -> u8 {
        let Control::Image(image) = self.control else { return 0 };
        let components = if self.opcode.is_gather() { 4 } else { image.dmask.count_ones() as u8 };
        if image.d16 { components.div_ceil(2) } else { components }
    }

    /// Every register that it reads, named or not. A result that is only partly written does not count.
    pub fn reads(&self, wave: WaveSize) -> impl Iterator<Item = Span> + '_ {
        let mask = wave.mask_registers();
        let (opcode, format) = (self.opcode, self.opcode.format());
        let any_lane = matches!(opcode, Opcode::v_readlane_b32 | Opcode::v_writelane_b32);
        let masked = !(format.is_scalar_alu() || format == Format::Smem || any_lane);
        let unnamed = [
            (self.dst.filter(|_| opcode.has(Traits::READS_DST)), self.dst_size(wave)),
            (opcode.has(Traits::READS_SCC).then_some(Reg::SCC), 1),
            (opcode.has(Traits::READS_VCC).then_some(Reg::VCC), mask),
            (opcode.has(Traits::READS_M0).then_some(Reg::M0), 1),
            ((masked || opcode.has(Traits::READS_EXEC)).then_some(Reg::EXEC), mask),
        ];
        let named = self.sources.iter().enumerate().map(move |(i, s)| (s.reg(), self.source_size(i, wave)));
        named.chain(unnamed).filter_map(span)
    }

    /// Every register that it writes, named or not.
    pub fn writes(&self, wave: WaveSize) -> impl Iterator<Item = Span> + use<> {
        let mask = wave.mask_registers();
        let swapped = self.sources.first().filter(|_| self.opcode == Opcode::v_swap_b32);
        let written = [
            (self.dst, self.dst_size(wave)),
            (self.carry, mask),
            (swapped.and_then(|source| source.reg()), 1),
            (self.opcode.has(Traits::WRITES_SCC).then_some(Reg::SCC), 1),
            (self.opcode.has(Traits::WRITES_EXEC).then_some(Reg::EXEC), mask),
        ];
        written.into_iter().filter_map(span)
    }

    /// The counter that stays raised until it has finished.
    pub fn counter(&self) -> Option<Counter> {
        let accesses = self.opcode.info().traits.intersects(Traits::LOAD | Traits::STORE | Traits::ATOMIC);
        match self.opcode.format() {
            Format::Smem | Format::Ds => Some(Counter::Lgkm),
            Format::Exp => Some(Counter::Exp),
            _ if !accesses => None,
            _ => Some(if self.dst.is_some() { Counter::Vm } else { Counter::Vs }),
        }
    }
}

fn span((first, count): (Option<Reg>, u8)) -> Option<Span> {
    first.filter(|&reg| reg != Reg::NULL).map(|first| Span { first, count })
}

impl Opcode {
    /// Whether this is a `v_fma_mix`.
    pub fn is_mixed_precision(self) -> bool {
        matches!(self, Self::v_fma_mix_f32 | Self::v_fma_mixlo_f16 | Self::v_fma_mixhi_f16)
    }
}
