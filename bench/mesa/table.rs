//! Guesses hasvk's binding table, which it orders by how often each binding is used and does not print.

use bitflags::bitflags;
use shaderegg::Module;
use shaderegg::i965::abi::{Element, Stage, Surface};
use shaderegg::i965::isa::{Cache, Control, Instruction, Message, Sample, Send};
use shaderegg::interp::{Binding, ImageType};
use shaderegg::ir::spv::{Decoration, ImageFormat, Op, StorageClass};
use shaderegg::ir::{Effect, Function, Global, Kind, Value, decoration};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// How many tables are tried in each order of the bindings.
const GUESSES: usize = 150;

bitflags! {
    /// What is done with a surface.
    #[derive(Clone, Copy, Default)]
    struct Uses: u8 {
        const CONSTANT = 1;
        const READ = 2;
        const WRITE = 4;
        const FETCH = 8;
        const SAMPLE = 16;
        const COMPARE = 32;
        const TYPED_READ = 64;
        const TYPED_WRITE = 128;
    }
}

#[derive(Clone, Copy)]
struct Candidate {
    surface: Surface,
    /// What its instructions may be compiled to.
    uses: Uses,
    count: u32,
}

/// The entries that a program uses, and the bindings that they may be.
pub struct Tables {
    entries: Vec<(u8, Uses)>,
    candidates: Vec<Candidate>,
    stage: Stage,
    /// What the code may need of the driver.
    pub need: Option<&'static str>,
}

impl Tables {
    /// Fails with what the code needs of the driver.
    pub fn new(module: &Module, code: &[Instruction], stage: Stage) -> Result<Self, &'static str> {
        let (mut entries, mut indexes) = (BTreeMap::<u8, Uses>::new(), None);
        for instruction in code {
            match instruction.control {
                Control::IndirectSend(_) => indexes = Some("it indexes the binding table"),
                Control::Send(send)
                    if send.surface < 240 && (send.surface > 0 || stage != Stage::Compute) =>
                {
                    *entries.entry(send.surface).or_default() |= uses(send);
                }
                _ => {}
            }
        }
        let entries = entries.into_iter().filter(|(_, uses)| !uses.is_empty()).collect();
        let (candidates, need) = candidates(module);
        let need = need.or(indexes);
        let tables = Self { entries, candidates, stage, need };
        if tables.guesses().is_empty() {
            Err(need.unwrap_or("it reads constant data or an element of a descriptor array"))
        } else {
            Ok(tables)
        }
    }

    /// The pairs of entries that are used alike.
    pub fn swaps(&self) -> impl Iterator<Item = (usize, usize)> {
        let pairs =
            self.entries.iter().flat_map(|first| self.entries.iter().map(move |second| (first, second)));
        pairs.filter(|(a, b)| a.0 < b.0 && a.1.intersects(b.1)).map(|(a, b)| (a.0.into(), b.0.into()))
    }

    /// Tables that suit the code, the likeliest first.
    pub fn guesses(&self) -> Vec<Vec<Surface>> {
        // Accesses to a buffer count once, unless they lie in separate branches.
        let orders = [false, true].map(|counts_buffers| {
            let mut order = self.candidates.clone();
            let counts = |it: &Candidate| counts_buffers || matches!(it.surface, Surface::Image(_));
            order.sort_by_key(|it| Reverse(if counts(it) { it.count } else { 1 }));
            order
        });
        let mut found = Vec::new();
        for doubt in 0..12 {
            orders.iter().for_each(|order| self.extend(order.clone(), &mut Vec::new(), doubt, &mut found));
        }
        let fixed =
            |at| if self.stage == Stage::Compute { Surface::NumWorkgroups } else { Surface::Target(at) };
        let table = |chosen: Vec<Surface>| {
            let mut table: Vec<_> = (0..240).map(fixed).collect();
            // A descriptor in a register may name a binding that no other does.
            let after = self.entries.last().map_or(8, |&(at, _)| usize::from(at) + 1);
            let others = self.candidates.iter().map(|it| it.surface).filter(|it| !chosen.contains(it));
            table[after..].iter_mut().zip(others).for_each(|(entry, surface)| *entry = surface);
            self.entries.iter().zip(chosen).for_each(|(&(at, _), surface)| table[usize::from(at)] = surface);
            table
        };
        found.into_iter().map(table).collect()
    }

    /// Adds each way to go on from `chosen` that passes over exactly `doubt` suitable candidates.
    fn extend(
        &self,
        left: Vec<Candidate>,
        chosen: &mut Vec<Surface>,
        doubt: usize,
        found: &mut Vec<Vec<Surface>>,
    ) {
        let Some(&(_, uses)) = self.entries.get(chosen.len()) else {
            return found.extend((doubt == 0 && !found.contains(chosen)).then(|| chosen.clone()));
        };
        let suitable = (0..left.len()).filter(|&at| left[at].uses.contains(uses));
        for (passed, at) in suitable.enumerate().take(doubt + 1) {
            if found.len() < 2 * GUESSES {
                let mut left = left.clone();
                chosen.push(left.remove(at).surface);
                self.extend(left, chosen, doubt - passed, found);
                chosen.pop();
            }
        }
    }
}

fn uses(send: Send) -> Uses {
    use Message::*;
    match send.message {
        BlockRead { cache: Cache::Constant, .. } => Uses::CONSTANT,
        BlockRead { .. } | ByteRead { .. } | UntypedRead { .. } => Uses::READ,
        ByteWrite { .. } | UntypedWrite { .. } | UntypedAtomic { .. } => Uses::WRITE,
        Sample {
            kind: self::Sample::Load | self::Sample::LoadSample | self::Sample::LoadControl, ..
        } => Uses::FETCH,
        Sample { kind: self::Sample::Compare | self::Sample::LodCompare, .. } => Uses::COMPARE,
        Sample { kind: self::Sample::Size, .. } => Uses::FETCH,
        Sample { .. } => Uses::SAMPLE,
        TypedRead { .. } => Uses::TYPED_READ,
        TypedWrite { .. } | TypedAtomic { .. } => Uses::TYPED_WRITE,
        _ => Uses::empty(),
    }
}

/// The variable that a pointer or a handle comes from.
fn origin<'m>(module: &'m Module, function: &Function, value: Value) -> Option<&'m Global> {
    let inst = &function[value];
    match inst.kind {
        Kind::Global(id) => Some(&module.declarations.globals[id]),
        Kind::Access | Kind::Load | Kind::Intrinsic(_) if inst.ty.shape().is_none() => {
            origin(module, function, *inst.args.first()?)
        }
        _ => None,
    }
}

/// The bindings that a module uses, and what Mesa's code for them may need of the driver.
fn candidates(module: &Module) -> (Vec<Candidate>, Option<&'static str>) {
    let (declarations, mut found, mut packed) = (&module.declarations, BTreeMap::new(), BTreeSet::new());
    for function in module.live_functions().into_iter().map(|id| &module.functions[id]) {
        function.body.for_each_inst(&mut |value| {
            let inst = &function[value];
            let global = inst.args.first().and_then(|&first| origin(module, function, first));
            let Some((global, binding)) =
                global.and_then(|it| Some((it, it.decoration(Decoration::Binding)?)))
            else {
                return;
            };
            let Some((_, whole)) = declarations.pointee(global.ty) else { return };
            let (ty, set) =
                (declarations.element(whole).unwrap_or(whole), global.decoration(Decoration::DescriptorSet));
            let element = Element { binding: Binding { set: set.unwrap_or(0), binding }, index: 0 };
            let (opcode, writes) = match inst.kind {
                Kind::Intrinsic(id) => (
                    declarations.intrinsics[id].raw.opcode,
                    declarations.intrinsics[id].effect >= Effect::Shared,
                ),
                Kind::Load => (Op::Load, false),
                Kind::Store => (Op::Store, true),
                _ => return,
            };
            let name = format!("{opcode:?}");
            let is_storage = global.storage() == Some(StorageClass::StorageBuffer)
                || decoration(declarations.annotations(ty), None, Decoration::BufferBlock).is_some();
            let image = ImageType::of(ty, declarations);
            let uses = match image {
                None if global.storage() == Some(StorageClass::UniformConstant) => return,
                Some(_)
                    if matches!(opcode, Op::Load | Op::SampledImage | Op::Image | Op::ImageTexelPointer) =>
                {
                    return;
                }
                None if writes => Uses::READ | Uses::WRITE,
                None if is_storage => {
                    Uses::READ | if opcode == Op::ArrayLength { Uses::FETCH } else { Uses::empty() }
                }
                None => Uses::CONSTANT | Uses::FETCH | Uses::READ,
                Some(_) if writes => Uses::TYPED_WRITE,
                Some(ty) if opcode == Op::ImageRead && ty.storage => Uses::TYPED_READ,
                Some(_) if name.contains("Dref") => Uses::COMPARE | Uses::SAMPLE,
                Some(_)
                    if name.contains("Sample") || name.contains("Gather") || opcode == Op::ImageQueryLod =>
                {
                    Uses::SAMPLE
                }
                Some(_) => Uses::FETCH,
            };
            let is_native =
                |format| matches!(format, ImageFormat::R32f | ImageFormat::R32i | ImageFormat::R32ui);
            if image.is_some_and(|it| it.storage && !is_native(it.format))
                && global.decoration(Decoration::NonReadable).is_none()
            {
                packed.insert(element.binding);
            }
            let surface = if image.is_some() { Surface::Image(element) } else { Surface::Buffer(element) };
            let candidate = found.entry(element.binding).or_insert(Candidate { surface, uses, count: 0 });
            candidate.uses |= uses;
            // A combined image counts for its sampler too.
            candidate.count += 1 + u32::from(uses.contains(Uses::SAMPLE));
        });
    }
    (
        found.into_values().collect(),
        (!packed.is_empty()).then_some("it packs the texels of a storage image itself"),
    )
}
