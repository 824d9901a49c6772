//! Prints functions. Values are numbered in the order in which they are printed.

use super::{Printer, bracketed, joined, spaced};
use crate::ir::text::grammar::{
    BRANCH_CONTROL, ControlNames, EFFECTS, FUNCTION_CONTROL, LOOP_CONTROL, Slot, flag_names,
};
use crate::ir::{
    Block, Branch, Exit, ExitKind, FuncId, Function, Intrinsic, Kind, Loop, Operand, Stmt, Type, Value, spv,
};
use cranelift_entity::{EntityRef, SecondaryMap};
use std::fmt::{Formatter, Result};

pub(super) fn function(printer: &Printer<'_>, id: FuncId, out: &mut Formatter<'_>) -> Result {
    let function = &printer.module.functions[id];
    let mut code = CodePrinter { printer, function, numbers: SecondaryMap::new(), count: 0 };
    let params = joined(function.params.iter().map(|&(param, ty)| code.binder(param, ty)), ", ");
    let result = (function.result != Type::Void).then(|| format!(": {}", printer.ty(function.result)));
    let mask = [function.control.bits()];
    let marks = (printer.annotations(&function.annotations))
        .chain(control(if mask == [0] { &[] } else { &mask }, FUNCTION_CONTROL))
        .chain(function.debug.map(|id| format!("debug @{}", printer.names.globals[id])));
    let name = &printer.names.functions[id];
    write!(out, "\nfn {name}({params}){}{}", result.unwrap_or_default(), bracketed(marks))?;
    code.block(&function.body, 0, false, out)?;
    writeln!(out)
}

fn control(words: &[u32], names: ControlNames) -> Option<String> {
    match *words {
        [] => None,
        [bit @ (1 | 2)] => Some(names[bit as usize - 1].to_owned()),
        _ => Some(format!("control{}", spaced(words.iter().map(u32::to_string)))),
    }
}

struct CodePrinter<'p> {
    printer: &'p Printer<'p>,
    function: &'p Function,
    numbers: SecondaryMap<Value, Option<usize>>,
    count: usize,
}

impl CodePrinter<'_> {
    fn value(&mut self, value: Value) -> String {
        let inst = &self.function[value];
        match inst.kind {
            Kind::Const(id) => self.printer.constant(id),
            Kind::Global(id) => self.printer.operand(&Operand::Global(id), false),
            Kind::Undef => format!("undef({})", self.printer.ty(inst.ty)),
            _ => {
                let number = *self.numbers[value].get_or_insert(self.count);
                self.count += usize::from(number == self.count);
                format!("%{number}")
            }
        }
    }

    fn values(&mut self, values: &[Value]) -> String {
        spaced(values.iter().map(|&value| self.value(value)))
    }

    fn marks(&self, value: Value) -> Vec<String> {
        let inst = &self.function[value];
        let decorations = self.function.decorations.get(&value).map_or(&[][..], Vec::as_slice);
        let location = inst.location.expand().map(|id| format!("^{}", id.index()));
        flag_names(inst.flags).chain(location).chain(self.printer.annotations(decorations)).collect()
    }

    /// The definition of a parameter or a phi.
    fn binder(&mut self, value: Value, ty: Type) -> String {
        format!("{}: {}{}", self.value(value), self.printer.ty(ty), bracketed(self.marks(value)))
    }

    fn block(&mut self, block: &Block, depth: usize, is_arm: bool, out: &mut Formatter<'_>) -> Result {
        let (outer, inner) = (depth * 2, depth * 2 + 2);
        writeln!(out, " {{")?;
        for stmt in &block.stmts {
            write!(out, "{:inner$}", "")?;
            match stmt {
                Stmt::Inst(value) => out.write_str(&self.inst(*value))?,
                Stmt::Branch(branch) => self.branch(branch, depth + 1, out)?,
                Stmt::Loop(repeat) => self.repeat(repeat, depth + 1, out)?,
            }
            writeln!(out)?;
        }
        if !is_arm || block.exit != Exit::default() {
            writeln!(out, "{:inner$}{}", "", self.exit(&block.exit))?;
        }
        write!(out, "{:outer$}}}", "")
    }

    fn results(&mut self, phis: &[Value]) -> String {
        let binders = joined(phis.iter().map(|&phi| self.binder(phi, self.function[phi].ty)), ", ");
        if phis.is_empty() { binders } else { binders + " = " }
    }

    fn branch(&mut self, branch: &Branch, depth: usize, out: &mut Formatter<'_>) -> Result {
        let (results, selector) = (self.results(&branch.results), self.value(branch.selector));
        let mask = [branch.control.bits()];
        let marks = bracketed(control(if mask == [0] { &[] } else { &mask }, BRANCH_CONTROL));
        if let (Type::BOOL, [then, otherwise]) = (self.function[branch.selector].ty, &branch.arms[..]) {
            write!(out, "{results}if {selector}{marks}")?;
            self.block(then, depth, true, out)?;
            if *otherwise == Block::default() {
                return Ok(());
            }
            write!(out, " else")?;
            return self.block(otherwise, depth, true, out);
        }
        let (outer, inner) = (depth * 2, depth * 2 + 2);
        writeln!(out, "{results}switch {selector}{marks} {{")?;
        for (index, arm) in branch.arms.iter().enumerate() {
            match branch.cases.get(index) {
                Some(values) => {
                    write!(out, "{:inner$}case{}", "", spaced(values.iter().map(u64::to_string)))?
                }
                None => write!(out, "{:inner$}default", "")?,
            }
            self.block(arm, depth + 1, true, out)?;
            writeln!(out)?;
        }
        write!(out, "{:outer$}}}", "")
    }

    fn repeat(&mut self, repeat: &Loop, depth: usize, out: &mut Formatter<'_>) -> Result {
        write!(out, "{}loop", self.results(&repeat.results))?;
        let param =
            |(&phi, &init)| format!("{} = {}", self.binder(phi, self.function[phi].ty), self.value(init));
        let params = joined(repeat.params.iter().zip(&repeat.inits).map(param), ", ");
        if !params.is_empty() {
            write!(out, " ({params})")?;
        }
        out.write_str(&bracketed(control(&repeat.control, LOOP_CONTROL)))?;
        self.block(&repeat.body, depth, false, out)
    }

    fn exit(&mut self, exit: &Exit) -> String {
        let word = match exit.kind {
            ExitKind::Yield => "yield".to_owned(),
            ExitKind::Break => "break".to_owned(),
            ExitKind::Continue => "continue".to_owned(),
            ExitKind::Return => "return".to_owned(),
            ExitKind::Unreachable => "unreachable".to_owned(),
            ExitKind::Terminate(spv::Op::Kill) => "kill".to_owned(),
            ExitKind::Terminate(opcode) => format!("terminate Op{opcode:?}"),
            ExitKind::Leave(label) => format!("leave {label}"),
        };
        word + &self.values(&exit.args)
    }

    fn inst(&mut self, value: Value) -> String {
        let (inst, printer) = (&self.function[value], self.printer);
        let name = (inst.ty != Type::Void).then(|| self.value(value));
        let (mut declared, mut marks) = (inst.ty, self.marks(value));
        let action = match inst.kind {
            Kind::Intrinsic(id) => {
                let intrinsic = &printer.declarations.intrinsics[id];
                declared = intrinsic.result;
                marks.extend(self.intrinsic_marks(intrinsic));
                self.intrinsic(intrinsic, &inst.args)
            }
            Kind::Pure(op) => op.name().to_owned() + &self.values(&inst.args),
            Kind::Call(callee) => {
                format!("call {}{}", printer.names.functions[callee], self.values(&inst.args))
            }
            Kind::Variable => "variable".to_owned(),
            Kind::Access => "access".to_owned() + &self.values(&inst.args),
            Kind::Load => "load".to_owned() + &self.values(&inst.args),
            Kind::Store => "store".to_owned() + &self.values(&inst.args),
            Kind::Const(_) | Kind::Global(_) | Kind::Undef | Kind::Param | Kind::Phi => {
                "misplaced".to_owned()
            }
        };
        let binder = name.map(|name| format!("{name}: {} = ", printer.ty(declared)));
        binder.unwrap_or_default() + &action + &bracketed(marks)
    }

    fn intrinsic_marks(&self, intrinsic: &Intrinsic) -> impl Iterator<Item = String> {
        let implied =
            Intrinsic::new(intrinsic.raw.clone(), intrinsic.result, self.printer.declarations).effect;
        let unusual = EFFECTS.iter().find(|(_, effect)| *effect == intrinsic.effect && *effect != implied);
        let effect = unusual.map(|(name, _)| format!("effect {name}"));
        effect.into_iter().chain(self.printer.annotations(&intrinsic.decorations))
    }

    fn intrinsic(&mut self, intrinsic: &Intrinsic, args: &[Value]) -> String {
        let (raw, printer, mut args) = (&intrinsic.raw, self.printer, args.iter());
        let operands = raw.operands.iter().enumerate().map(|(index, operand)| match *operand {
            Operand::Arg(declared) => {
                let Some(&arg) = args.next() else { return "missing".to_owned() };
                match self.function.number(arg, printer.declarations) {
                    Some(number) => printer.number(
                        number,
                        declared,
                        Slot::after(raw.opcode, &raw.operands[..index]).is_id(),
                    ),
                    None if self.function[arg].ty == declared => self.value(arg),
                    None => format!("{}:{}", self.value(arg), printer.ty(declared)),
                }
            }
            Operand::Const(..) | Operand::Global(_) => format!("={}", printer.operand_at(raw, index)),
            _ => printer.operand_at(raw, index),
        });
        format!("Op{:?}{}", raw.opcode, spaced(operands))
    }
}
