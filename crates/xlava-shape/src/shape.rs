use std::fmt;

use crate::{ArrayShape, ElementType, ShapeIndex, ShapeTree};

/// The type of a value: an array, a token, or a tuple of values.
///
/// Arrays and tokens are the leaves. An empty tuple has none.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Shape {
    /// A dense array.
    Array(ArrayShape),
    /// A fixed number of values.
    Tuple(Vec<Shape>),
    /// Carries no data, and orders side effects.
    Token,
}

impl Shape {
    /// A row-major array. Panics as [`ArrayShape::new`] does.
    #[track_caller]
    pub fn array(element_type: ElementType, dims: impl AsRef<[usize]>) -> Self {
        Self::Array(ArrayShape::new(element_type, dims))
    }

    /// An array of rank zero.
    pub fn scalar(element_type: ElementType) -> Self {
        Self::Array(ArrayShape::scalar(element_type))
    }

    /// A tuple of the given shapes.
    pub fn tuple(elements: impl IntoIterator<Item = Self>) -> Self {
        Self::Tuple(elements.into_iter().collect())
    }

    /// The array shape, if this is an array.
    pub fn as_array(&self) -> Option<&ArrayShape> {
        match self {
            Self::Array(array) => Some(array),
            _ => None,
        }
    }

    /// The elements, if this is a tuple.
    pub fn as_tuple(&self) -> Option<&[Self]> {
        match self {
            Self::Tuple(elements) => Some(elements),
            _ => None,
        }
    }

    /// Whether this is a tuple.
    pub fn is_tuple(&self) -> bool {
        matches!(self, Self::Tuple(_))
    }

    /// The part at `index`.
    pub fn get(&self, index: &[usize]) -> Option<&Self> {
        index.iter().try_fold(self, |shape, &position| shape.as_tuple()?.get(position))
    }

    /// The arrays and tokens, in order.
    pub fn leaves(&self) -> impl Iterator<Item = &Self> {
        crate::tree::leaves(self, Self::as_tuple)
    }

    /// The arrays, in order.
    pub fn arrays(&self) -> impl Iterator<Item = &ArrayShape> {
        self.leaves().filter_map(Self::as_array)
    }

    /// The arrays and tokens, in order, each with its index.
    pub fn indexed_leaves(&self) -> Vec<(ShapeIndex, &Self)> {
        let mut leaves = Vec::new();
        ShapeTree::from_shape(self, |index, leaf| leaves.push((index.clone(), leaf)));
        leaves
    }

    /// How many leaves come before the part at `index`.
    pub fn leaf_offset(&self, index: &[usize]) -> Option<usize> {
        let (mut shape, mut offset) = (self, 0);
        for &position in index {
            let elements = shape.as_tuple()?;
            shape = elements.get(position)?;
            offset += elements[..position].iter().flat_map(Self::leaves).count();
        }
        Some(offset)
    }

    /// The size in memory of all the arrays, saturating.
    pub fn byte_size(&self) -> usize {
        self.arrays().fold(0, |total, array| total.saturating_add(array.byte_size()))
    }

    /// How deeply tuples nest: zero for a leaf.
    pub fn depth(&self) -> usize {
        self.as_tuple().map_or(0, |elements| 1 + elements.iter().map(Self::depth).max().unwrap_or(0))
    }

    /// The number of leaves and tuples within, this one included. Not part of the API.
    #[doc(hidden)]
    pub fn part_count(&self) -> usize {
        1 + self.as_tuple().unwrap_or_default().iter().map(Self::part_count).sum::<usize>()
    }

    /// Whether the shapes are equal but for their layouts.
    pub fn compatible(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Array(a), Self::Array(b)) => a.compatible(b),
            (Self::Tuple(a), Self::Tuple(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.compatible(b)),
            _ => self == other,
        }
    }

    /// This shape with every array row-major.
    #[must_use]
    pub fn with_default_layout(&self) -> Self {
        match self {
            Self::Array(array) => Self::Array(array.with_default_layout()),
            Self::Tuple(elements) => Self::tuple(elements.iter().map(Self::with_default_layout)),
            Self::Token => Self::Token,
        }
    }
}

impl From<ArrayShape> for Shape {
    fn from(array: ArrayShape) -> Self {
        Self::Array(array)
    }
}

impl fmt::Display for Shape {
    /// Writes the shape as HLO text does: `(f32[2,3], token[])`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Array(array) => array.fmt(f),
            Self::Token => f.write_str("token[]"),
            Self::Tuple(elements) => {
                f.write_str("(")?;
                for (position, element) in elements.iter().enumerate() {
                    write!(f, "{}{element}", if position > 0 { ", " } else { "" })?;
                }
                f.write_str(")")
            }
        }
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
