//! The rules that an instruction must keep to.

use super::{
    Control, Dim, Format, Instruction, Kind, Memory, Modifiers, Opcode, Operand, OutputScale, Reg, Sdwa,
    Span, Traits, WaveSize,
};
use smallvec::SmallVec;

type Verdict = Result<(), &'static str>;

fn require(holds: bool, rule: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(rule) }
}

bitflags::bitflags! {
    /// What an operand may be.
    #[derive(Clone, Copy)]
    struct Allowed: u8 {
        const OFF = 1;
        const SCALAR = 2;
        const VECTOR = 4;
        const INLINE = 8;
        const LITERAL = 16;
        const UNIFORM = Self::SCALAR.bits() | Self::INLINE.bits() | Self::LITERAL.bits();
    }
}

impl Instruction {
    /// Checks that the chip can run it, or gives the rule that it breaks.
    pub fn check(&self, wave: WaveSize) -> Result<(), &'static str> {
        self.check_control()?;
        self.check_operands(wave)?;
        self.check_modifiers()?;
        let is_other =
            |source: &Operand| matches!(*source, Operand::Literal(bits) if Some(bits) != self.literal());
        require(!self.sources.iter().any(is_other), "there is room for one literal")?;
        // The chip has none of these three limits, but LLVM's assembler does.
        let could_be_inline = |(index, source): (usize, &Operand)| {
            let kind = if self.opcode.is_mixed_precision() { Kind::F16 } else { self.source_kind(index) };
            let is_fixed = self.opcode.fixed_literal() == Some(index) || self.control == Control::AfterCode;
            matches!(source, Operand::Literal(_))
                && !is_fixed
                && source.value(kind).and_then(|bits| Operand::inline(bits, kind)).is_some()
        };
        require(
            !self.sources.iter().enumerate().any(could_be_inline),
            "this literal must be an inline constant",
        )?;
        let is_split = |span: Span| span.first < Reg::VCC && span.numbers().end > Reg::VCC.0.into();
        require(!self.reads(wave).chain(self.writes(wave)).any(is_split), "a tuple runs into VCC")?;
        let is_wide = self.literal().is_some_and(|bits| bits > 0xffff);
        require(!(is_wide && self.opcode.is_mixed_precision()), "v_fma_mix takes no 32-bit literal")?;
        if self.opcode.format().is_vector_alu() {
            use Opcode::{v_ashrrev_i64, v_lshlrev_b64, v_lshrrev_b64};
            let limit =
                if matches!(self.opcode, v_lshlrev_b64 | v_lshrrev_b64 | v_ashrrev_i64) { 1 } else { 2 };
            require(self.constant_bus_reads(wave) <= limit, "too many scalar registers and literals")?;
        }
        Ok(())
    }

    /// How many distinct scalar registers and literals a vector instruction reads.
    pub fn constant_bus_reads(&self, wave: WaveSize) -> usize {
        let mut seen = SmallVec::<[(Operand, u8); 4]>::new();
        seen.extend(self.opcode.has(Traits::READS_M0).then_some((Reg::M0.into(), 1)));
        for (index, &source) in self.sources.iter().enumerate() {
            let read = (source, self.source_size(index, wave));
            let is_free =
                matches!(source, Operand::Inline(_) | Operand::Reg(Reg::NULL)) || source.is_vector();
            if !is_free && !seen.contains(&read) {
                seen.push(read);
            }
        }
        seen.len()
    }

    fn check_control(&self) -> Verdict {
        use Format::*;
        let (opcode, format) = (self.opcode, self.opcode.format());
        let suits = match self.control {
            Control::Target(_) => opcode.has(Traits::BRANCH),
            _ if opcode.has(Traits::BRANCH) => false,
            Control::None => !matches!(format, Mimg | Vintrp | Exp),
            Control::Immediate(_) => matches!(format, Sopk | Sopp),
            Control::AfterCode => opcode == Opcode::s_add_u32,
            Control::Dpp(dpp) => {
                let in_range = dpp.pattern.number().is_some() && dpp.row_mask < 16 && dpp.bank_mask < 16;
                opcode.has(Traits::DPP) && in_range
            }
            Control::Dpp8 { lanes, .. } => opcode.has(Traits::DPP) && lanes < 1 << 24,
            Control::Sdwa(Sdwa { sign_extend, .. }) => {
                let integers = self.sources_where(|kind| !kind.is_float() && opcode != Opcode::v_cndmask_b32);
                opcode.has(Traits::SDWA) && sign_extend & !integers == 0
            }
            Control::Memory(memory) => return self.check_memory(memory),
            Control::Image(image) => {
                require(format == Mimg, "only image opcodes take image fields")?;
                let has_levels = opcode.info().number >= 32 || opcode.name().ends_with("_mip");
                let has_samples = matches!(image.dim, Dim::D2Msaa | Dim::D2MsaaArray);
                require(!(has_levels && has_samples), "a multisampled image has no levels")?;
                let is_query = matches!(opcode, Opcode::image_get_resinfo | Opcode::image_get_lod);
                require(!(image.d16 && (is_query || opcode.has(Traits::ATOMIC))), "it takes no d16")?;
                let components = match image.dmask.count_ones() {
                    _ if opcode == Opcode::image_atomic_cmpswap => matches!(image.dmask, 3 | 15),
                    _ if opcode.has(Traits::ATOMIC) => matches!(image.dmask, 1 | 3),
                    count => image.dmask < 16 && (count == 1 || count > 1 && !opcode.is_gather()),
                };
                return require(components, "dmask does not suit the opcode");
            }
            Control::Attribute { index, channel } => format == Vintrp && index < 32 && channel < 4,
            Control::Export(export) => format == Exp && export.target.number().is_some(),
        };
        require(suits, "the control fields do not suit the opcode")?;
        require(
            !self.has_extension() || self.masks_are_vcc(),
            "with DPP or SDWA, masks and carries are in VCC",
        )
    }

    fn check_memory(&self, memory: Memory) -> Verdict {
        let Memory { offset, offen, idxen, glc, slc, dlc, format } = memory;
        let (range, has_flags) = match self.opcode.format() {
            Format::Smem => (0..1 << 20, !(offen || idxen || slc) && format == 0),
            Format::Ds => (0..1 << 16, !(offen || idxen || glc || slc || dlc) && format == 0),
            Format::Mubuf => (0..1 << 12, format == 0),
            Format::Mtbuf => (0..1 << 12, format < 128),
            Format::Global | Format::Scratch => (-2048..2048, !(offen || idxen) && format == 0),
            _ => return Err("only memory opcodes take memory fields"),
        };
        require(!(dlc && self.opcode.has(Traits::ATOMIC)), "an atomic takes no dlc")?;
        require(has_flags, "this kind of access lacks one of the flags")?;
        require(range.contains(&offset), "the offset is out of range")
    }

    /// The part of [`Instruction::check`] that is about which registers it names.
    pub(crate) fn check_operands(&self, wave: WaveSize) -> Verdict {
        let (opcode, info) = (self.opcode, self.opcode.info());
        let (addresses, glc) = match self.control {
            Control::Image(image) => (opcode.address_count(image), image.glc),
            _ => (0, self.memory().glc),
        };
        require(self.sources.len() == info.sources().len() + addresses, "the number of sources is wrong")?;
        let is_atomic = opcode.has(Traits::ATOMIC) && info.format != Format::Ds;
        let has_result = info.dst != Kind::None && (glc || !is_atomic);
        require(self.dst.is_some() == has_result, "the result is missing or is one too many")?;
        require(
            self.carry.is_some() == opcode.has(Traits::CARRY_OUT),
            "the carry is missing or is one too many",
        )?;

        if let Some(dst) = self.dst {
            let is_scalar = info.format.is_scalar_alu() || info.format == Format::Smem;
            let is_scalar = is_scalar || info.dst == Kind::Mask || opcode.has(Traits::SCALAR_DST);
            require(
                dst.is_vector() != is_scalar && dst != Reg::SCC,
                "the result is in the wrong kind of register",
            )?;
            let is_special = matches!(dst.0, 124 | 126 | 127);
            require(info.format != Format::Smem || !is_special, "a load cannot write M0 or exec")?;
            check_tuple(dst, self.dst_size(wave))?;
            let data = match info.format {
                Format::Mubuf => self.sources.get(3),
                Format::Mimg => self.sources.get(2),
                _ => None,
            };
            require(
                !is_atomic || data.is_none_or(|&data| data == dst.into()),
                "an atomic returns in its data",
            )?;
        }
        if let Some(carry) = self.carry {
            require(carry.0 < 128, "a carry is in scalar registers")?;
            check_tuple(carry, wave.mask_registers())?;
        }
        for (index, &source) in self.sources.iter().enumerate() {
            let found = match source {
                Operand::Off => Allowed::OFF,
                Operand::Reg(reg) if reg.is_vector() => Allowed::VECTOR,
                Operand::Reg(_) => Allowed::SCALAR,
                Operand::Inline(_) => Allowed::INLINE,
                Operand::Literal(_) => Allowed::LITERAL,
            };
            require(
                self.allowed(index).contains(found),
                "a source is of a kind that its place does not take",
            )?;
            match source {
                Operand::Reg(Reg::SCC) => {
                    let is_wide = matches!(info.format, Format::Sop1 | Format::Sop2 | Format::Sopc);
                    require(is_wide || info.format.is_vector_alu(), "only arithmetic reads SCC as a source")?;
                }
                Operand::Reg(reg) => check_tuple(reg, self.source_size(index, wave))?,
                Operand::Inline(_) => {
                    let value = source.value(Kind::B32).ok_or("there is no such inline constant")?;
                    require(info.format != Format::Vintrp || value < 3, "there are three parameters")?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn allowed(&self, index: usize) -> Allowed {
        use Format::*;
        use Opcode::*;
        let (opcode, kind) = (self.opcode, self.source_kind(index));
        let vector_if = |present: bool| if present { Allowed::VECTOR } else { Allowed::OFF };
        match (opcode.format(), index) {
            _ if kind == Kind::None => Allowed::OFF,
            (Sop1 | Sop2 | Sopc, _) => Allowed::UNIFORM,
            (Sopk, _) | (Smem, 0) | (Mubuf | Mtbuf, 1) | (Mimg, 0 | 1) => Allowed::SCALAR,
            (Smem | Global | Scratch, 1) => Allowed::SCALAR | Allowed::OFF,
            (Mubuf | Mtbuf, 0) => vector_if(self.memory().offen || self.memory().idxen),
            (Mubuf | Mtbuf, 2) => Allowed::SCALAR | Allowed::INLINE,
            (Scratch, 0) => vector_if(self.sources[1] == Operand::Off) | Allowed::OFF,
            (Exp, _) => {
                let is_compressed = matches!(self.control, Control::Export(export) if export.compressed);
                vector_if(!is_compressed || index < 2) | Allowed::OFF
            }
            (Vintrp, _) if opcode == v_interp_mov_f32 => Allowed::INLINE,
            (format, _) if !format.is_vector_alu() => Allowed::VECTOR,
            _ if kind == Kind::Mask => Allowed::SCALAR,
            _ if opcode.fixed_literal() == Some(index) => Allowed::LITERAL,
            _ => match (opcode, index, self.control) {
                (_, _, Control::Dpp(_) | Control::Dpp8 { .. }) => Allowed::VECTOR,
                (_, _, Control::Sdwa(_)) => Allowed::VECTOR | Allowed::SCALAR | Allowed::INLINE,
                (v_readfirstlane_b32 | v_readlane_b32 | v_permlane16_b32 | v_permlanex16_b32, 0, _)
                | (v_swap_b32 | v_movrels_b32, 0, _) => Allowed::VECTOR,
                (v_readlane_b32 | v_writelane_b32, 1, _) => Allowed::SCALAR | Allowed::INLINE,
                (v_writelane_b32 | v_permlane16_b32 | v_permlanex16_b32, ..) => Allowed::UNIFORM,
                (_, 1.., _) if opcode.has(Traits::SHORT_ONLY) => Allowed::VECTOR,
                _ => Allowed::VECTOR | Allowed::UNIFORM,
            },
        }
    }

    /// A bit for each source whose kind passes a test.
    fn sources_where(&self, test: impl Fn(Kind) -> bool) -> u8 {
        self.opcode.info().sources().iter().rfold(0, |mask, &kind| mask << 1 | u8::from(test(kind)))
    }

    fn check_modifiers(&self) -> Verdict {
        if self.modifiers == Modifiers::default() {
            return Ok(());
        }
        let (opcode, Modifiers { neg, abs, op_sel, op_sel_hi, clamp, scale }) = (self.opcode, self.modifiers);
        let is_shuffled = matches!(self.control, Control::Dpp(_) | Control::Dpp8 { .. });
        let signed = match self.control {
            Control::Dpp8 { .. } => 0,
            _ if opcode == Opcode::v_cndmask_b32 => 3,
            _ if opcode.has(Traits::SOURCE_MODIFIERS) => self.sources_where(Kind::is_float),
            _ => 0,
        };
        require((neg | abs) & !signed == 0, "this source takes no neg or abs")?;
        require(!clamp || opcode.has(Traits::CLAMP) && !is_shuffled, "it takes no clamp")?;
        let scales = opcode.has(Traits::OUTPUT_SCALE) && !is_shuffled;
        require(scale == OutputScale::One || scales, "it takes no output scale")?;
        let packed = if opcode.format() == Format::Vop3p { self.sources_where(|_| true) } else { 0 };
        let halves = match opcode {
            Opcode::v_permlane16_b32 | Opcode::v_permlanex16_b32 => 3,
            _ if opcode.has(Traits::OP_SEL) => {
                self.sources_where(Kind::is_half) | u8::from(opcode.info().dst.is_half()) << 3
            }
            _ => packed,
        };
        require(op_sel & !halves == 0 && op_sel_hi & !packed == 0, "it takes no such op_sel")
    }
}

fn check_tuple(first: Reg, count: u8) -> Verdict {
    let (start, end) = (first.0, first.0 + u16::from(count));
    let exists = match start {
        0..108 => end <= 108,
        124 => count == 1,
        125 => count <= 2,
        126 | 127 => end <= 128,
        256.. => end <= 512,
        _ => false,
    };
    require(exists, "there is no such register")?;
    let is_aligned =
        first.is_vector() || first == Reg::NULL || start.is_multiple_of(count.clamp(1, 4).into());
    require(is_aligned, "a tuple of scalar registers is not aligned")
}
