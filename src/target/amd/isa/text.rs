//! Assembly that `llvm-mc` turns into the same words as the encoder.

use super::{
    Control, Dpp, DppPattern, Export, ExportTarget, Format, ImageAccess, Instruction, Kind, Memory,
    Modifiers, Opcode, Operand, Reg, Sdwa, Traits, Wait, WaveSize,
};
use std::fmt::{self, Write};

/// The assembly of a program, with a label on each instruction that a branch goes to.
pub fn assembly(program: &[Instruction], wave: WaveSize) -> String {
    let mut is_named = vec![false; program.len() + 1];
    for (index, instruction) in program.iter().enumerate() {
        let named = match instruction.control {
            Control::Target(target) => [target as usize; 2],
            _ if instruction.opcode == Opcode::s_getpc_b64 => [index + 1, program.len()],
            _ => continue,
        };
        named.into_iter().filter(|&label| label <= program.len()).for_each(|label| is_named[label] = true);
    }
    let (mut text, mut base) = (String::new(), 0);
    for (index, is_named) in is_named.into_iter().enumerate() {
        if is_named {
            _ = writeln!(text, ".L{index}:");
        }
        let Some(instruction) = program.get(index) else { break };
        _ = write!(text, "\t{}", instruction.display(wave));
        if instruction.opcode == Opcode::s_getpc_b64 {
            base = index + 1;
        } else if instruction.control == Control::AfterCode {
            _ = write!(text, "+.L{}-.L{base}", program.len());
        }
        text.push('\n');
    }
    text
}

impl Instruction {
    /// Its line of assembly. A branch names the label `.L` and the index of its target.
    pub fn display(&self, wave: WaveSize) -> impl fmt::Display + '_ {
        Line { instruction: self, wave }
    }
}

impl fmt::Display for super::Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (bank, index) = match (self.first.0, self.count) {
            (106, 2) => return f.write_str("vcc"),
            (106, _) => return f.write_str("vcc_lo"),
            (107, _) => return f.write_str("vcc_hi"),
            (124, _) => return f.write_str("m0"),
            (125, _) => return f.write_str("null"),
            (126, 2) => return f.write_str("exec"),
            (126, _) => return f.write_str("exec_lo"),
            (127, _) => return f.write_str("exec_hi"),
            (253, _) => return f.write_str("src_scc"),
            (number @ 256.., _) => ('v', number - 256),
            (number, _) => ('s', number),
        };
        match self.count {
            0 | 1 => write!(f, "{bank}{index}"),
            count => write!(f, "{bank}[{index}:{}]", index + u16::from(count) - 1),
        }
    }
}

struct Line<'i> {
    instruction: &'i Instruction,
    wave: WaveSize,
}

fn registers(first: Reg, count: u8) -> String {
    super::Span { first, count }.to_string()
}

/// `[1,0,1]`: the `count` lowest groups of `width` bits.
fn list(bits: u32, width: usize, count: usize) -> String {
    let items: Vec<_> =
        (0..count).map(|index| (bits >> (index * width) & ((1 << width) - 1)).to_string()).collect();
    format!("[{}]", items.join(","))
}

fn flags<const N: usize>(f: &mut fmt::Formatter<'_>, flags: [(bool, &str); N]) -> fmt::Result {
    flags.iter().filter(|(set, _)| *set).try_for_each(|(_, name)| write!(f, " {name}"))
}

impl fmt::Display for Line<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let instruction = self.instruction;
        let (opcode, format) = (instruction.opcode, instruction.opcode.format());
        let suffix = match instruction.control {
            Control::Dpp(_) | Control::Dpp8 { .. } => "_dpp",
            Control::Sdwa(_) => "_sdwa",
            _ if instruction.encoding() != format => "_e64",
            _ => "",
        };
        write!(f, "{}{suffix}", opcode.name())?;
        if let Control::Export(Export { target, .. }) = instruction.control {
            match target {
                ExportTarget::Color(index) => write!(f, " mrt{index}"),
                ExportTarget::Depth => write!(f, " mrtz"),
                ExportTarget::Null => write!(f, " null"),
                ExportTarget::Position(index) => write!(f, " pos{index}"),
                ExportTarget::Parameter(index) => write!(f, " param{index}"),
            }?;
        }
        for (index, operand) in self.operands().iter().enumerate() {
            write!(f, "{} {operand}", if index == 0 { "" } else { "," })?;
        }
        self.modifiers(f)?;
        match instruction.control {
            Control::Dpp(dpp) => shuffle(f, dpp),
            Control::Dpp8 { lanes, fetch_inactive } => {
                write!(f, " dpp8:{}", list(lanes, 3, 8))?;
                flags(f, [(fetch_inactive, "fi:1")])
            }
            Control::Sdwa(parts) => self.parts(f, parts),
            Control::Memory(memory) => self.memory(f, memory),
            Control::Image(ImageAccess { dmask, dim, unorm, glc, slc, dlc, d16, a16 }) => {
                let names = ["1D", "2D", "3D", "CUBE", "1D_ARRAY", "2D_ARRAY", "2D_MSAA", "2D_MSAA_ARRAY"];
                write!(f, " dmask:{dmask:#x} dim:SQ_RSRC_IMG_{}", names[dim as usize])?;
                flags(
                    f,
                    [(unorm, "unorm"), (glc, "glc"), (slc, "slc"), (dlc, "dlc"), (a16, "a16"), (d16, "d16")],
                )
            }
            Control::Export(Export { compressed, done, valid_mask, .. }) => {
                flags(f, [(done, "done"), (compressed, "compr"), (valid_mask, "vm")])
            }
            _ if format == Format::Mtbuf => self.memory(f, Memory::default()),
            _ => Ok(()),
        }
    }
}

impl Line<'_> {
    /// What stands between the commas.
    fn operands(&self) -> Vec<String> {
        let (instruction, wave) = (self.instruction, self.wave);
        let (opcode, immediate) = (instruction.opcode, instruction.immediate());
        let dst = instruction.dst.map(|dst| registers(dst, instruction.dst_size(wave)));
        let present = |index: usize| (index < instruction.sources.len()).then(|| self.source(index));
        let named = |index: usize| present(index).filter(|_| instruction.sources[index] != Operand::Off);
        let all = (0..instruction.sources.len()).map(present);
        let operands: Vec<Option<String>> = match (opcode.format(), instruction.control) {
            (_, Control::Target(target)) => vec![Some(format!(".L{target}"))],
            (Format::Sopp, _) => vec![program_control(opcode, immediate)],
            (Format::Sopk, _) if opcode == Opcode::s_setreg_b32 => {
                let (register, first, width) = (immediate & 63, immediate >> 6 & 31, (immediate >> 11) + 1);
                vec![Some(format!("hwreg({register}, {first}, {width})")), present(0)]
            }
            (Format::Sopk, _) => vec![dst.or(present(0)), Some(format!("{immediate:#x}"))],
            (Format::Smem, _) => {
                let offset = present(1).map(|_| format!("{:#x}", instruction.memory().offset));
                vec![dst, present(0), named(1).or(offset)]
            }
            (Format::Mubuf | Format::Mtbuf, _) => {
                vec![present(3).or(dst), present(0), present(1), present(2)]
            }
            (Format::Global | Format::Scratch, _) => vec![dst, present(0), present(2), present(1)],
            (Format::Mimg, _) => vec![named(2).or(dst), Some(self.image_address()), present(0), named(1)],
            (_, Control::Attribute { index, channel }) => {
                let parameter = instruction.sources.first().and_then(|source| source.value(Kind::B32));
                let parameter = parameter.map(|number| ["p10", "p20", "p0"][number as usize % 3].to_owned());
                let attribute = format!("attr{index}.{}", ['x', 'y', 'z', 'w'][usize::from(channel % 4)]);
                vec![dst, parameter.or(present(0)), Some(attribute)]
            }
            (_, Control::Export(Export { compressed: true, .. })) => [0, 0, 1, 1].map(present).into(),
            _ => {
                let carry = instruction.carry.map(|carry| registers(carry, wave.mask_registers()));
                [dst, carry].into_iter().chain(all).collect()
            }
        };
        operands.into_iter().flatten().collect()
    }

    fn image_address(&self) -> String {
        let sources = &self.instruction.sources;
        match sources.get(3).and_then(|first| first.reg()) {
            Some(first) if self.instruction.address_words() == 0 => registers(first, sources.len() as u8 - 3),
            _ => format!(
                "[{}]",
                (3..sources.len()).map(|index| self.source(index)).collect::<Vec<_>>().join(", ")
            ),
        }
    }

    /// Whether `neg` and `abs` apply to the halves of packed sources.
    fn is_packed(&self) -> bool {
        self.instruction.opcode.format() == Format::Vop3p && !self.instruction.opcode.is_mixed_precision()
    }

    fn source(&self, index: usize) -> String {
        let instruction = self.instruction;
        let (source, kind) = (instruction.sources[index], instruction.source_kind(index));
        let mut text = match source {
            Operand::Off => "off".to_owned(),
            Operand::Reg(reg) => registers(reg, instruction.source_size(index, self.wave)),
            Operand::Inline(248) if kind.registers(self.wave) == 2 => "0.15915494309189532".to_owned(),
            Operand::Inline(248) => "0.15915494".to_owned(),
            Operand::Inline(240..) => {
                format!("{:?}", f32::from_bits(source.value(Kind::F32).unwrap_or(0) as u32))
            }
            Operand::Inline(_) => (source.value(Kind::B32).unwrap_or(0) as i32).to_string(),
            Operand::Literal(bits) => format!("{bits:#x}"),
        };
        let has = |mask: u8| index < 3 && mask >> index & 1 == 1 && !self.is_packed();
        if matches!(instruction.control, Control::Sdwa(parts) if has(parts.sign_extend)) {
            text = format!("sext({text})");
        }
        if has(instruction.modifiers.abs) {
            text = format!("|{text}|");
        }
        match (has(instruction.modifiers.neg), source) {
            (false, _) => text,
            (true, Operand::Reg(_)) => format!("-{text}"),
            (true, _) => format!("neg({text})"),
        }
    }

    fn modifiers(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Instruction { opcode, ref sources, modifiers, .. } = *self.instruction;
        let Modifiers { neg, abs, op_sel, op_sel_hi, clamp, scale } = modifiers;
        let count = sources.len().min(3);
        let mut mask = |name: &str, bits: u8, usual: u8, count: usize| {
            if bits == usual { Ok(()) } else { write!(f, " {name}:{}", list(bits.into(), 1, count)) }
        };
        if opcode.format() == Format::Vop3p {
            mask("op_sel", op_sel, 0, count)?;
            mask("op_sel_hi", op_sel_hi, if self.is_packed() { (1 << count) - 1 } else { 0 }, count)?;
        } else if opcode.has(Traits::READS_DST) {
            mask("op_sel", op_sel, 0, 2)?;
        } else {
            mask("op_sel", op_sel & 7 | (op_sel >> 3) << count, 0, count + 1)?;
        }
        if self.is_packed() {
            mask("neg_lo", neg, 0, count)?;
            mask("neg_hi", abs, 0, count)?;
        }
        flags(f, [(clamp, "clamp")])?;
        f.write_str(["", " mul:2", " mul:4", " div:2"][scale as usize])
    }

    fn parts(&self, f: &mut fmt::Formatter<'_>, parts: Sdwa) -> fmt::Result {
        let names = ["BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD"];
        if self.instruction.opcode.format() != Format::Vopc {
            let unused = ["PAD", "SEXT", "PRESERVE"][parts.unused as usize];
            write!(f, " dst_sel:{} dst_unused:UNUSED_{unused}", names[parts.dst as usize])?;
        }
        let mut sources = parts.sources.iter().take(self.instruction.sources.len()).enumerate();
        sources.try_for_each(|(index, &select)| write!(f, " src{index}_sel:{}", names[select as usize]))
    }

    fn memory(&self, f: &mut fmt::Formatter<'_>, memory: Memory) -> fmt::Result {
        let Memory { offset, offen, idxen, glc, slc, dlc, format } = memory;
        let opcode = self.instruction.opcode;
        if opcode.format() == Format::Mtbuf {
            write!(f, " format:{format}")?;
        }
        flags(f, [(idxen, "idxen"), (offen, "offen")])?;
        let is_operand =
            opcode.format() == Format::Smem && self.instruction.sources.get(1) == Some(&Operand::Off);
        if opcode.has(Traits::TWO_OFFSETS) {
            write!(f, " offset0:{} offset1:{}", offset & 255, offset >> 8)?;
        } else if offset != 0 && !is_operand {
            write!(f, " offset:{offset}")?;
        }
        flags(f, [(glc, "glc"), (slc, "slc"), (dlc, "dlc")])
    }
}

/// The operand of a SOPP instruction other than a branch.
fn program_control(opcode: Opcode, immediate: u16) -> Option<String> {
    use Opcode::{s_barrier, s_code_end, s_endpgm, s_waitcnt};
    match opcode {
        s_endpgm | s_barrier | s_code_end if immediate == 0 => None,
        s_waitcnt
            if Wait::from_immediate(immediate).immediate() == immediate
                && immediate != Wait::NONE.immediate() =>
        {
            let (Wait { vm, exp, lgkm }, none) = (Wait::from_immediate(immediate), Wait::NONE);
            let counts = [("vmcnt", vm, none.vm), ("expcnt", exp, none.exp), ("lgkmcnt", lgkm, none.lgkm)];
            let waited = counts.iter().filter(|(_, count, most)| count != most);
            Some(waited.map(|(name, count, _)| format!("{name}({count})")).collect::<Vec<_>>().join(" "))
        }
        _ if immediate < 10 => Some(immediate.to_string()),
        _ => Some(format!("{immediate:#x}")),
    }
}

fn shuffle(f: &mut fmt::Formatter<'_>, dpp: Dpp) -> fmt::Result {
    match dpp.pattern {
        DppPattern::QuadPermute(lanes) => write!(f, " quad_perm:{}", list(lanes.into(), 2, 4)),
        DppPattern::ShiftLeft(amount) => write!(f, " row_shl:{amount}"),
        DppPattern::ShiftRight(amount) => write!(f, " row_shr:{amount}"),
        DppPattern::RotateRight(amount) => write!(f, " row_ror:{amount}"),
        DppPattern::Mirror => write!(f, " row_mirror"),
        DppPattern::HalfMirror => write!(f, " row_half_mirror"),
        DppPattern::Share(lane) => write!(f, " row_share:{lane}"),
        DppPattern::XorMask(mask) => write!(f, " row_xmask:{mask}"),
    }?;
    write!(f, " row_mask:{:#x} bank_mask:{:#x}", dpp.row_mask, dpp.bank_mask)?;
    flags(f, [(dpp.bounds_control, "bound_ctrl:1"), (dpp.fetch_inactive, "fi:1")])
}
