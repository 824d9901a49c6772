//! A draw or a dispatch on the interpreter's inputs, as words.

use crate::interp::interface::{self, Field};
use crate::interp::launch::{Batch, with_resources};
use crate::interp::layout::Layout;
use crate::interp::memory::Resources;
use crate::interp::{Data, Error, Inputs, Outputs, Slot};
use crate::ir::spv::{BuiltIn, StorageClass};
use crate::ir::{Class, Module, Scalar};

/// Hands out batches of invocations, and gathers what each invocation wrote.
pub struct Draw<'d> {
    pub inputs: &'d Inputs,
    pub layout: Layout<'d>,
    pub batch: Batch,
    /// The stage inputs.
    pub fields: Vec<Field>,
    total: u64,
    started: u64,
    recorded: u32,
    written: Vec<(Field, Vec<u64>)>,
    discarded: Vec<u32>,
}

/// A value whose reciprocal, as the chip takes it, is `w`, if there is one.
pub fn reciprocal(w: f32) -> f32 {
    let near = w.recip();
    [near, near.next_up(), near.next_down()].into_iter().find(|guess| guess.recip() == w).unwrap_or(near)
}

impl<'d> Draw<'d> {
    pub fn new(module: &'d Module, entry: usize, inputs: &'d Inputs) -> Result<Self, Error> {
        let entry = interface::entry_point(module, entry)?;
        let layout = Layout::new(&module.declarations, &inputs.constants);
        let (batch, total) = Batch::new(&layout, entry, inputs)?;
        let of_class = |class| -> Result<Vec<Field>, Error> {
            let globals = entry.interface.iter().map(|&id| &module.declarations.globals[id]);
            let fields =
                globals.filter(|global| global.storage() == Some(class)).map(|global| layout.fields(global));
            Ok(fields.collect::<Result<Vec<_>, _>>()?.concat())
        };
        let fields = of_class(StorageClass::Input)?;
        let written = of_class(StorageClass::Output)?.into_iter().map(|field| (field, Vec::new())).collect();
        Ok(Self {
            inputs,
            layout,
            batch,
            fields,
            total,
            started: 0,
            recorded: 0,
            written,
            discarded: Vec::new(),
        })
    }

    /// Moves on to the next batch, if there is one, and gives how many invocations it has.
    pub fn next_batch(&mut self) -> Option<usize> {
        let count = (self.total - self.started).min(self.batch.width as u64);
        self.batch.start(self.inputs, self.started);
        self.started += count;
        (count > 0).then_some(count as usize)
    }

    /// The words of a stage input in one invocation of the batch.
    pub fn words(&self, field: Field, invocation: usize) -> Result<Vec<u32>, Error> {
        let (scalar, mut values) = (field.scalar, self.batch.input(self.inputs, field, invocation)?);
        values.resize(field.count, 0);
        let widened = values.into_iter().flat_map(|value| {
            let low = match (scalar.bits, scalar.class) {
                (16, Class::Float) => Scalar::F32.nearest(scalar.to_float(value)),
                (_, Class::Signed) => scalar.to_signed(value) as u64,
                _ => value,
            };
            [low as u32].into_iter().chain((scalar.bits == 64).then_some((value >> 32) as u32))
        });
        Ok(widened.collect())
    }

    /// The same of a built-in, whether or not the shader declares it.
    pub fn builtin(&self, builtin: BuiltIn, invocation: usize) -> Result<Vec<u32>, Error> {
        use BuiltIn::*;
        let (scalar, count) = match builtin {
            FragCoord => (Scalar::F32, 4),
            SamplePosition => (Scalar::F32, 2),
            LocalInvocationId | WorkgroupId | NumWorkgroups => (Scalar::I32, 3),
            _ => (Scalar::I32, 1),
        };
        self.words(
            Field { slot: Slot::BuiltIn(builtin), scalar, word: 0, count, flat: false, linear: false },
            invocation,
        )
    }

    /// Notes the outputs of the next invocation. `word` gives a word of one, if it was written.
    pub fn record(&mut self, is_alive: bool, word: impl Fn(Slot, u32) -> Option<u32>) {
        self.discarded.extend((!is_alive).then_some(self.recorded));
        self.recorded += 1;
        for (Field { slot, scalar, count, .. }, values) in &mut self.written {
            let word = |at| u64::from(word(*slot, at).filter(|_| is_alive).unwrap_or(0));
            values.extend((0..*count as u32).map(|at| match (scalar.bits, scalar.class) {
                (64, _) => word(2 * at) | word(2 * at + 1) << 32,
                (16, Class::Float) => scalar.nearest(Scalar::F32.to_float(word(at))),
                _ => word(at) & scalar.mask(),
            }));
        }
    }

    /// The outputs. `after` has the resources as the code left them.
    pub fn finish(self, after: &Inputs, steps: u64) -> Result<Outputs, Error> {
        let stage = self
            .written
            .into_iter()
            .map(|(field, values)| (field.slot, Data::from_lanes(field.scalar, values)));
        let outputs =
            Outputs { stage: stage.collect(), discarded: self.discarded, steps, ..Outputs::default() };
        with_resources(outputs, &self.layout, Resources::new(after))
    }
}
