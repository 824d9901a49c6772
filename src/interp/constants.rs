//! The values of constants and specialisation constants.

use super::arithmetic::{Arithmetic, Typed};
use super::layout::Layout;
use super::{Error, Result, Words, data};
use crate::deeper;
use crate::ir::concrete::Concrete;
use crate::ir::{ConstId, Constant, GlobalId, Operand, Type, spv};
use smallvec::smallvec;

impl Layout<'_> {
    pub fn constant(&self, id: ConstId) -> Result<Words> {
        match &self.declarations.constants[id] {
            Constant::Number(number) => Ok(number.lanes.clone()),
            Constant::Null(ty) => Ok(smallvec![0; self.words(*ty)?]),
            Constant::Aggregate(ty, members) => {
                let mut words = Words::with_capacity(self.words(*ty)?);
                for &member in members {
                    words.extend(deeper(|| self.constant(member))?);
                }
                Ok(words)
            }
        }
    }

    /// The value of a global that is not a variable.
    pub fn specialised(&self, id: GlobalId) -> Result<&Words> {
        let cell = &self.constants[id.as_u32() as usize];
        if let Some(words) = cell.get() {
            return Ok(words);
        }
        let mut words = deeper(|| self.specialise(id))?;
        words.resize(self.words(self.declarations.globals[id].ty)?, 0);
        Ok(cell.get_or_init(|| words))
    }

    /// The type and value of an operand of a declaration.
    pub fn operand(&self, operand: &Operand) -> Result<(Type, Words)> {
        match *operand {
            Operand::Literal(word) => Ok((Type::I32, smallvec![word.into()])),
            Operand::Const(id, ty) => Ok((ty, self.constant(id)?)),
            Operand::Global(id) => Ok((self.declarations.globals[id].ty, self.specialised(id)?.clone())),
            _ => Err(Error::Malformed("an operand is not a constant".to_owned())),
        }
    }

    pub fn integer(&self, operand: &Operand) -> Result<u64> {
        Ok(self.operand(operand)?.1.first().copied().unwrap_or(0))
    }

    fn specialise(&self, id: GlobalId) -> Result<Words> {
        use spv::Op::*;
        let global = &self.declarations.globals[id];
        let raw = &global.raw;
        let given = global.decoration(spv::Decoration::SpecId).and_then(|id| self.given.get_key_value(&id));
        if let (Some((id, json)), Some(shape)) = (given, global.ty.shape()) {
            let lane = data::from_json(shape.scalar, json);
            return Ok(smallvec![lane.map_err(|cause| Error::Inputs(format!("constant {id}: {cause}")))?]);
        }
        let opcode = match raw.opcode {
            _ if global.ty == Type::Void => return Ok(Words::new()),
            SpecConstantTrue | ConstantTrue => return Ok(smallvec![1]),
            SpecConstantFalse | ConstantFalse | ConstantNull | Undef => return Ok(Words::new()),
            SpecConstant | Constant => {
                let [low, high] = [0, 1].map(|at| u64::from(raw.literal(at).unwrap_or(0)));
                return Ok(smallvec![(high << 32 | low) & global.ty.shape().map_or(0, |s| s.scalar.mask())]);
            }
            SpecConstantComposite | ConstantComposite => CompositeConstruct,
            SpecConstantOp => raw.literal(0).and_then(spv::Op::from_u32).unwrap_or(SpecConstantOp),
            other => other,
        };
        let operands = raw.operands.iter().filter(|operand| !matches!(operand, Operand::Literal(_)));
        let values: Vec<_> = operands.map(|operand| self.operand(operand)).collect::<Result<_>>()?;
        let operands: Vec<Typed> = values.iter().map(|(ty, words)| (*ty, &words[..])).collect();
        let literals: Vec<u32> = (1..raw.operands.len()).filter_map(|at| raw.literal(at)).collect();
        Arithmetic {
            layout: self,
            concrete: &mut Concrete::default(),
            result: global.ty,
            operands: &operands,
        }
        .core(opcode, &literals)
    }
}
