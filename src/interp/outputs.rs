//! What a run wrote, and how two runs differ.

use super::data::{size_of, to_json};
use super::{Binding, Data, Slot};
use crate::ir::{Class, Scalar};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// Everything that a run leaves behind.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Outputs {
    /// The components of each stage output, for each invocation in turn; zero for a discarded one.
    pub stage: BTreeMap<Slot, Data>,
    /// The fragments that were discarded or were helpers, in order.
    pub discarded: Vec<u32>,
    /// The storage buffers.
    pub buffers: BTreeMap<Binding, Vec<Data>>,
    /// The texels of the storage images.
    pub images: BTreeMap<Binding, Vec<Data>>,
    /// The gap between neighbouring values, for each image whose format is coarser than its texels.
    #[serde(skip)]
    pub precision: BTreeMap<Binding, Precision>,
    /// What buffer device addresses point into.
    #[serde(skip_serializing_if = "Data::is_empty")]
    pub device_memory: Data,
    /// Whether some operation had an undefined result, whether or not it reached an output.
    pub undefined: bool,
    /// The names of those operations.
    pub undefined_in: BTreeSet<String>,
    /// How many instructions all the invocations ran.
    pub steps: u64,
}

/// The gap between two neighbouring values of a format, near `x`, is at most `absolute + relative * |x|`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Precision {
    /// The gap near zero.
    pub absolute: f64,
    /// How the gap grows.
    pub relative: f64,
}

/// How close two floats must be. Integers must always be equal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tolerance {
    /// The same bits, any NaN being one value.
    Exact,
    /// `|expected - found| <= this * (|expected| + 0.01)`, with 40 times as much for 16-bit floats and one
    /// step for narrow image formats. Anything agrees with an expected NaN or infinity.
    Relative(f64),
}

impl Tolerance {
    /// Room for the rewrites that Vulkan allows, on well-conditioned code.
    pub const VULKAN: Self = Self::Relative(1e-4);

    fn accepts(self, scalar: Scalar, precision: Precision, expected: u64, found: u64) -> bool {
        if expected == found || scalar.class != Class::Float {
            return expected == found;
        }
        let (a, b) = (scalar.to_float(expected), scalar.to_float(found));
        match self {
            Self::Exact => a.is_nan() && b.is_nan(),
            Self::Relative(share) => {
                let share = if scalar.bits == 16 { 40.0 * share } else { share };
                let step = precision.absolute + precision.relative * a.abs();
                !a.is_finite() || (a - b).abs() <= share * (a.abs() + 0.01) + step
            }
        }
    }
}

/// One part of the [`Outputs`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Place {
    /// Whether each fragment is discarded.
    Discarded,
    /// A stage output.
    Stage(Slot),
    /// An element of a buffer binding.
    Buffer(Binding, usize),
    /// An element of an image binding.
    Image(Binding, usize),
    /// The memory behind buffer device addresses.
    DeviceMemory,
}

/// A scalar on which two runs disagree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Difference {
    /// The output that holds it.
    pub place: Place,
    /// Its byte offset; for [`Place::Discarded`], the invocation.
    pub offset: usize,
    /// Its type.
    pub scalar: Scalar,
    /// Its bits in the first run, if that has it.
    pub expected: Option<u64>,
    /// Its bits in the second run, if that has it.
    pub found: Option<u64>,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (offset, index) = (self.offset, self.offset / size_of(self.scalar));
        match self.place {
            Place::Discarded => write!(f, "discard of invocation {offset}"),
            Place::Stage(slot) => write!(f, "{slot}, value {index}"),
            Place::Buffer(binding, element) => write!(f, "buffer {binding} [{element}], byte {offset}"),
            Place::Image(binding, element) => {
                write!(f, "image {binding} [{element}], texel {}, channel {}", index / 4, index % 4)
            }
            Place::DeviceMemory => write!(f, "device memory, byte {offset}"),
        }?;
        let show = |lane: Option<u64>| match lane {
            Some(lane) if self.scalar.class == Class::Bool => (lane != 0).to_string(),
            Some(lane) => format!("{} ({lane:#x})", to_json(self.scalar, lane)),
            None => "nothing".to_owned(),
        };
        write!(f, ": expected {}, found {}", show(self.expected), show(self.found))
    }
}

impl Outputs {
    /// The first scalar of `found` that does not agree with this run's.
    pub fn difference(&self, found: &Self, tolerance: Tolerance) -> Option<Difference> {
        self.differences(found, tolerance).next()
    }

    /// Every scalar of `found` that does not agree with this run's.
    pub fn differences<'o>(
        &'o self,
        found: &'o Self,
        tolerance: Tolerance,
    ) -> impl Iterator<Item = Difference> {
        let [ours, theirs] = [self, found].map(|outputs| BTreeSet::from_iter(&outputs.discarded));
        let discards = ours.symmetric_difference(&theirs).map(|&invocation| Difference {
            place: Place::Discarded,
            offset: *invocation as usize,
            scalar: Scalar::BOOL,
            expected: Some(ours.contains(invocation).into()),
            found: Some(theirs.contains(invocation).into()),
        });
        let discards: Vec<_> = discards.collect();
        let [ours, theirs] = [self, found].map(Self::places);
        let places: BTreeSet<Place> = ours.keys().chain(theirs.keys()).copied().collect();
        discards.into_iter().chain(places.into_iter().flat_map(move |place| {
            let precision = match place {
                Place::Image(binding, _) => self.precision.get(&binding).copied().unwrap_or_default(),
                _ => Precision::default(),
            };
            compare(place, ours.get(&place).copied(), theirs.get(&place).copied()).filter(move |difference| {
                match (difference.expected, difference.found) {
                    (Some(a), Some(b)) => !tolerance.accepts(difference.scalar, precision, a, b),
                    // A built-in that is never written need not be declared.
                    (a, b) => !matches!(place, Place::Stage(Slot::BuiltIn(_))) || a.or(b) != Some(0),
                }
            })
        }))
    }

    fn places(&self) -> BTreeMap<Place, &Data> {
        let mut places = BTreeMap::from([(Place::DeviceMemory, &self.device_memory)]);
        places.extend(self.stage.iter().map(|(&slot, data)| (Place::Stage(slot), data)));
        let kinds: [(_, fn(_, _) -> _); 2] = [(&self.buffers, Place::Buffer), (&self.images, Place::Image)];
        for (bindings, place) in kinds {
            for (&binding, elements) in bindings {
                places.extend(
                    elements.iter().enumerate().map(|(element, data)| (place(binding, element), data)),
                );
            }
        }
        places
    }
}

/// Pairs up the scalars of one place, unless the bytes are all equal.
fn compare<'d>(
    place: Place,
    ours: Option<&'d Data>,
    theirs: Option<&'d Data>,
) -> impl Iterator<Item = Difference> {
    let [a, b] = [ours, theirs].map(|data| data.map_or(&[][..], |data| &data.bytes));
    let longer = if b.len() > a.len() { theirs } else { ours };
    longer.filter(|_| a != b).into_iter().flat_map(Data::runs).flat_map(move |(run, _)| {
        run.offsets().map(move |offset| {
            let [expected, found] = [ours, theirs].map(|data| {
                data.filter(|data| offset < data.bytes.len()).map(|data| data.load(offset, run.scalar))
            });
            Difference { place, offset, scalar: run.scalar, expected, found }
        })
    })
}
