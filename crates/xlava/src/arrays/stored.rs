//! An array from a file, before a program has said what it should be.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use xlava_shape::{ArrayShape, ElementType, Literal};

use super::header;
use super::mapped::MappedFile;
use crate::{Buffer, Error, Result, executor::Executor};

/// How many elements go to the device at a time.
const PIECE: usize = 1 << 20;

/// An array as a file holds it. Its `Display` says where it came from. A [`Literal`] converts to it.
#[derive(Clone, Debug)]
pub struct StoredArray {
    pub(super) origin: String,
    pub(super) key: Option<String>,
    /// The shape's integers only hold bytes, whose type the file does not give.
    pub(super) is_raw: bool,
    /// The safetensors file that holds it, or the index that lists it.
    pub(super) checkpoint: Option<Arc<Path>>,
    contents: Contents,
    shape: ArrayShape,
    converts: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Contents {
    Loaded(Literal),
    Mapped { file: Arc<MappedFile>, offset: u64 },
}

impl From<Literal> for StoredArray {
    fn from(literal: Literal) -> Self {
        Self::new(literal.shape().clone(), Contents::Loaded(literal))
    }
}

impl StoredArray {
    pub(super) fn new(shape: ArrayShape, contents: Contents) -> Self {
        Self {
            origin: "the array".into(),
            key: None,
            is_raw: false,
            checkpoint: None,
            contents,
            shape,
            converts: false,
        }
    }

    pub(super) fn within(self, archive: &Path, key: String) -> Self {
        Self { origin: format!("`{key}` in {}", archive.display()), key: Some(key), ..self }
    }

    /// Its name in an archive.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// The same array under another name, to match a parameter that the file spells differently.
    #[must_use]
    pub fn with_key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// The same array, but it converts to the type that is expected of it: floats round to any float type, and
    /// integers take any type that holds them exactly.
    #[must_use]
    pub fn convertible(self) -> Self {
        Self { converts: true, ..self }
    }

    /// Its shape in the file. Raw bytes count as unsigned integers.
    pub fn shape(&self) -> &ArrayShape {
        &self.shape
    }

    /// The array in its own [`shape`](Self::shape).
    pub fn load(&self) -> Result<Literal> {
        Ok(self.elements(0..self.shape.element_count())?.reinterpret(self.shape.clone())?)
    }

    /// Whether it has the `expected` dimensions and type. Raw bytes fit any type of their width that NumPy lacks.
    pub fn check(&self, expected: &ArrayShape) -> Result<()> {
        let (found, wanted) = (self.shape.element_type(), expected.element_type());
        let converts = (found.is_float() && wanted.is_float()) || (found.is_integer() && !wanted.is_complex());
        let fits = match self.is_raw {
            true => header::code(wanted).is_none() && found.byte_size() == wanted.byte_size(),
            false => found == wanted || (converts && self.converts),
        };
        if fits && self.shape.dims() == expected.dims() {
            return Ok(());
        }
        let cause = match found {
            ElementType::F64 if wanted.is_float() && !fits => " (NumPy makes float64 unless told otherwise)",
            ElementType::S64 if wanted.is_integer() && !fits => " (NumPy makes int64 unless told otherwise)",
            _ => "",
        };
        Err(match self.is_raw {
            true => {
                self.mismatch(expected, format!("{:?} raw elements of {} bits", self.shape.dims(), found.bit_width()))
            }
            false => self.mismatch(expected, format!("{}{cause}", self.shape)),
        })
    }

    /// The array in the `expected` shape, if it passes [`check`](Self::check).
    pub fn to_literal(&self, expected: &ArrayShape) -> Result<Literal> {
        self.check(expected)?;
        Ok(self.fit(self.elements(0..expected.element_count())?, expected)?.reinterpret(expected.clone())?)
    }

    /// As [`to_literal`](Self::to_literal), but to the device, a few megabytes at a time.
    pub fn upload(&self, executor: &Executor, expected: &ArrayShape) -> Result<Buffer> {
        self.check(expected)?;
        let count = expected.element_count();
        let ranges = (0..count).step_by(PIECE).map(|start| start..count.min(start + PIECE));
        let wanted = expected.element_type();
        match &self.contents {
            Contents::Loaded(literal) if literal.element_type() == wanted => Ok(executor.upload(literal)?),
            // The unused bits of narrower types have to be cleared.
            Contents::Mapped { file, offset } if self.shape.element_type() == wanted && wanted.bit_width() >= 8 => {
                executor.upload_pieces(expected, ranges.map(|range| self.map(file, *offset, range)))
            }
            _ => executor.upload_pieces(expected, ranges.map(|it| self.fit(self.elements(it)?, expected).map(Bytes))),
        }
    }

    fn map(&self, file: &MappedFile, offset: u64, elements: Range<usize>) -> Result<memmap2::Mmap> {
        let size = self.shape.element_type().byte_size();
        let mapped = file.map(offset + (elements.start * size) as u64, elements.len() * size);
        mapped.map_err(|error| Error::read(&file.path, error))
    }

    /// Some elements, in any shape.
    fn elements(&self, range: Range<usize>) -> Result<Literal> {
        let vector = ArrayShape::new(self.shape.element_type(), [range.len()]);
        let size = vector.element_type().byte_size();
        Ok(match &self.contents {
            Contents::Loaded(whole) if range.len() == self.shape.element_count() => whole.clone(),
            Contents::Loaded(whole) => {
                Literal::from_bytes(vector, &whole.bytes()[range.start * size..range.end * size])?
            }
            Contents::Mapped { file, offset } => Literal::from_bytes(vector, &self.map(file, *offset, range)?)?,
        })
    }

    /// The same elements in the expected type.
    fn fit(&self, elements: Literal, expected: &ArrayShape) -> Result<Literal> {
        let shape = elements.shape().with_element_type(expected.element_type());
        if shape == *elements.shape() {
            return Ok(elements);
        } else if self.is_raw {
            return Ok(Literal::from_bytes(shape, elements.bytes())?);
        }
        let mut converted = Literal::zeros(shape);
        for index in 0..elements.shape().element_count() {
            let integer = elements.integer(index);
            let is_held = match integer.zip(expected.element_type().integer_range()) {
                Some((value, (min, max))) => {
                    converted.set_bits(index, value as u128);
                    (min..=max).contains(&value)
                }
                None => {
                    converted.set_f64(index, elements.to_f64(index));
                    let float = converted.to_f64(index);
                    float.fract() == 0.0 && Some(float as i128) == integer
                }
            };
            if let Some(value) = integer.filter(|_| !is_held) {
                return Err(self.mismatch(expected, format!("an array that holds {value}")));
            }
        }
        Ok(converted)
    }

    fn mismatch(&self, expected: &ArrayShape, found: String) -> Error {
        Error::WrongArray { name: self.origin.clone(), expected: expected.with_default_layout(), found }
    }
}

struct Bytes(Literal);

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}

impl fmt::Display for StoredArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.origin)
    }
}
