//! Bytes that know the types of their scalars, and their JSON form.

use crate::ir::{Class, Scalar, Shape};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

/// The most bytes in one buffer or image.
pub(super) const MAX_BYTES: usize = 1 << 28;
const BYTE: Scalar = Scalar::int(8);

/// The bytes that a scalar takes in memory. A boolean takes four.
pub(super) fn size_of(scalar: Scalar) -> usize {
    if scalar.class == Class::Bool { 4 } else { usize::from(scalar.bits / 8) }
}

/// Scalars of one type, one straight after another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Run {
    /// The byte at which the first starts.
    pub offset: usize,
    /// Their declared type.
    pub scalar: Scalar,
    /// How many there are.
    pub count: usize,
}

impl Run {
    /// The byte after the last.
    pub fn end(self) -> usize {
        self.offset + self.count * size_of(self.scalar)
    }

    /// The byte at which each starts.
    pub fn offsets(self) -> impl Iterator<Item = usize> {
        (self.offset..self.end()).step_by(size_of(self.scalar))
    }

    /// Adds one scalar to a list of runs.
    pub(super) fn append(runs: &mut Vec<Self>, offset: usize, scalar: Scalar) {
        match runs.last_mut() {
            Some(last) if last.scalar == scalar && last.end() == offset => last.count += 1,
            _ => runs.push(Self { offset, scalar, count: 1 }),
        }
    }
}

/// Little-endian bytes. The types only say how to print and compare them; a shader reads them as it likes.
///
/// In JSON this is a list of runs such as `[{"f32": [1.5, "NaN"]}, {"at": 16, "s32": [-1]}]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Vec<Map<String, Json>>", try_from = "Vec<Map<String, Json>>")]
pub struct Data {
    /// The contents.
    pub bytes: Vec<u8>,
    runs: Vec<Run>,
}

impl Data {
    /// These bytes, typed by as much of `runs` as lies within them.
    pub fn new(bytes: Vec<u8>, mut runs: Vec<Run>) -> Self {
        runs.retain_mut(|run| {
            run.count = run.count.min(bytes.len().saturating_sub(run.offset) / size_of(run.scalar));
            run.count > 0
        });
        runs.sort_unstable();
        Self { bytes, runs }
    }

    /// Scalars of one type, given by their bits.
    pub fn from_lanes(scalar: Scalar, lanes: impl IntoIterator<Item = u64>) -> Self {
        let size = size_of(scalar);
        let bytes: Vec<u8> =
            lanes.into_iter().flat_map(|lane| lane.to_le_bytes().into_iter().take(size)).collect();
        Self { runs: vec![Run { offset: 0, scalar, count: bytes.len() / size }], bytes }
    }

    /// 32-bit floats.
    pub fn from_floats(values: &[f32]) -> Self {
        Self::from_lanes(Scalar::F32, values.iter().map(|value| value.to_bits().into()))
    }

    /// 32-bit integers.
    pub fn from_words(values: &[u32]) -> Self {
        Self::from_lanes(Scalar::I32, values.iter().map(|&value| value.into()))
    }

    /// The contents as 32-bit integers.
    pub fn words(&self) -> Vec<u32> {
        self.bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
    }

    /// The contents as 32-bit floats.
    pub fn floats(&self) -> Vec<f32> {
        self.words().into_iter().map(f32::from_bits).collect()
    }

    /// Whether there are no bytes.
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// The bits of the scalar at a byte offset, or zero if it is out of bounds.
    pub fn load(&self, offset: usize, scalar: Scalar) -> u64 {
        let bytes = self.bytes.get(offset..offset.saturating_add(size_of(scalar))).unwrap_or_default();
        let lane = bytes.iter().rfold(0, |lane, &byte| lane << 8 | u64::from(byte));
        if scalar.class == Class::Bool { (lane != 0).into() } else { lane }
    }

    /// Writes the scalar at a byte offset, unless it is out of bounds.
    pub fn store(&mut self, offset: usize, scalar: Scalar, lane: u64) {
        if let Some(bytes) = self.bytes.get_mut(offset..offset.saturating_add(size_of(scalar))) {
            bytes.copy_from_slice(&lane.to_le_bytes()[..size_of(scalar)]);
        }
    }

    /// The bits of one of a row of scalars, or zero past its end.
    pub fn nth(&self, index: usize, scalar: Scalar) -> u64 {
        self.load(index.saturating_mul(size_of(scalar)), scalar)
    }

    /// Runs that cover every byte in order, each with whether it is only padding.
    pub fn runs(&self) -> impl Iterator<Item = (Run, bool)> {
        let starts = [0].into_iter().chain(self.runs.iter().map(|run| run.end()));
        starts.enumerate().flat_map(|(index, offset)| {
            let next = self.runs.get(index).copied();
            let count = next.map_or(self.bytes.len(), |run| run.offset).saturating_sub(offset);
            let padding = (count > 0).then_some((Run { offset, scalar: BYTE, count }, true));
            padding.into_iter().chain(next.map(|run| (run, false)))
        })
    }
}

/// A scalar in JSON: a boolean, a number, `"NaN"`, `"inf"`, `"-inf"`, or the bits of an unusual NaN.
pub(super) fn to_json(scalar: Scalar, lane: u64) -> Json {
    match scalar.class {
        Class::Bool => (lane != 0).into(),
        Class::Int => lane.into(),
        Class::Signed => scalar.to_signed(lane).into(),
        Class::Float => match scalar.to_float(lane) {
            value if value.is_nan() && lane != scalar.nearest(f64::NAN) => format!("{lane:#x}").into(),
            value if !value.is_finite() => value.to_string().into(),
            value if scalar.bits == 64 => value.into(),
            // Through text, to get the fewest digits that name the narrow float.
            value => (value as f32).to_string().parse().unwrap_or(value).into(),
        },
    }
}

/// The bits of a scalar in JSON. A string such as `"0x7fc00001"` gives them directly.
pub(super) fn from_json(scalar: Scalar, json: &Json) -> Result<u64, String> {
    let lane = match (json, scalar.class) {
        (Json::String(text), _) if text.starts_with("0x") => u64::from_str_radix(&text[2..], 16).ok(),
        (Json::String(text), Class::Float) => text.parse().ok().map(|value| scalar.nearest(value)),
        (_, Class::Float) => json.as_f64().map(|value| scalar.nearest(value)),
        (_, Class::Bool) => json.as_bool().map(u64::from),
        _ => json.as_u64().or_else(|| {
            let negative = json.as_i64()?;
            Some(negative as u64 & scalar.mask()).filter(|&lane| scalar.to_signed(lane) == negative)
        }),
    };
    lane.filter(|&lane| lane <= scalar.mask())
        .ok_or_else(|| format!("{json} is not a valid {}", scalar.times(1)))
}

impl From<Data> for Vec<Map<String, Json>> {
    fn from(data: Data) -> Self {
        let (mut list, mut end) = (Vec::new(), 0);
        for (run, is_padding) in data.runs() {
            let lanes = || run.offsets().map(|offset| data.load(offset, run.scalar));
            if is_padding && run.end() < data.bytes.len() && lanes().all(|lane| lane == 0) {
                continue;
            }
            let values = lanes().map(|lane| to_json(run.scalar, lane)).collect();
            let at = (run.offset != end).then(|| ("at".to_owned(), run.offset.into()));
            list.push(at.into_iter().chain([(run.scalar.times(1).to_string(), values)]).collect());
            end = run.end();
        }
        list
    }
}

impl TryFrom<Vec<Map<String, Json>>> for Data {
    type Error = String;

    fn try_from(list: Vec<Map<String, Json>>) -> Result<Self, String> {
        let (mut data, mut end) = (Self::default(), 0);
        for mut object in list {
            let offset =
                object.remove("at").map_or(Ok(end as u64), |at| from_json(Scalar::I32, &at))? as usize;
            let (1, Some((name, Json::Array(values)))) = (object.len(), object.iter().next()) else {
                return Err(r#"a run is one type and its values, such as {"f32": [1.5, 2]}"#.to_owned());
            };
            let shape = name.parse().ok().filter(|shape: &Shape| shape.is_scalar());
            let scalar = shape.ok_or_else(|| format!("`{name}` is not a scalar type"))?.scalar;
            let run = Run { offset, scalar, count: values.len() };
            end = run.end();
            if end > MAX_BYTES {
                return Err(format!("data may hold at most {MAX_BYTES} bytes"));
            }
            data.bytes.resize(data.bytes.len().max(end), 0);
            for (offset, value) in run.offsets().zip(values) {
                data.store(offset, scalar, from_json(scalar, value)?);
            }
            data.runs.push(run);
        }
        Ok(Self::new(data.bytes, data.runs))
    }
}
