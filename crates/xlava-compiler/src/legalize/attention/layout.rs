//! Follows the axes of attention through the reshapes and transposes that frameworks put anywhere in it.

use std::cmp::Reverse;
use std::collections::VecDeque;

use xlava_hlo::Value;
use xlava_kernel::Index;

use crate::analysis::{count, pick};

/// An axis of the problem. Rows and columns are those of the first product, and either may be the keys.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Label {
    Batch,
    Row,
    Column,
    /// The depth of a product, or the features of the values.
    Inner,
}

impl Label {
    /// Columns for rows, and rows for columns.
    pub(super) fn other(self) -> Label {
        if self == Label::Row { Label::Column } else { Label::Row }
    }
}

/// `index / stride % extent`, of the index along one axis of the problem.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Digit {
    pub label: Label,
    stride: usize,
    extent: usize,
}

/// The digits that make up one axis of an array, most significant first.
pub(super) type Digits = Vec<Digit>;

/// The digits of some axes of an array that together form the axis `label`, in row-major order.
pub(super) fn number(label: Label, dims: &[usize]) -> Vec<Digits> {
    let digit = |axis: usize| Digit { label, stride: count(&dims[axis + 1..]), extent: dims[axis] };
    (0..dims.len()).map(|axis| if dims[axis] > 1 { vec![digit(axis)] } else { Vec::new() }).collect()
}

/// The digits of the row-major position in an array. A reshape leaves them as they are.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Layout(Digits);

impl Layout {
    pub(super) fn new(axes: impl IntoIterator<Item = Digits>) -> Layout {
        let mut digits = Digits::new();
        for digit in axes.into_iter().flatten() {
            match digits.last_mut() {
                Some(last) if last.label == digit.label && last.stride == digit.stride * digit.extent => {
                    *last = Digit { extent: last.extent * digit.extent, ..digit };
                }
                _ => digits.push(digit),
            }
        }
        Layout(digits)
    }

    /// The digits of each axis of an array of `dims`, unless an axis would end within a digit.
    pub(super) fn by_axis(&self, dims: &[usize]) -> Option<Vec<Digits>> {
        let mut rest = VecDeque::from(self.0.clone());
        let mut axes = Vec::new();
        for &extent in dims {
            let (mut digits, mut needed) = (Digits::new(), extent);
            while needed > 1 {
                let mut digit = rest.pop_front()?;
                if digit.extent > needed && digit.extent.is_multiple_of(needed) {
                    let low = Digit { extent: digit.extent / needed, ..digit };
                    digit = Digit { stride: low.stride * low.extent, extent: needed, ..digit };
                    rest.push_front(low);
                }
                if !needed.is_multiple_of(digit.extent) {
                    return None;
                }
                needed /= digit.extent;
                digits.push(digit);
            }
            axes.push(digits);
        }
        Some(axes)
    }

    pub(super) fn extent(&self, label: Label) -> usize {
        self.0.iter().filter(|digit| digit.label == label).map(|digit| digit.extent).product()
    }

    /// The row-major position of the element at `point`, which has an index for each label in order.
    pub(super) fn position(&self, point: &[Index]) -> Index {
        let digits = self.0.iter().map(|digit| &point[digit.label as usize] / digit.stride % digit.extent);
        Index::linearize(&Vec::from_iter(digits), &self.extents())
    }

    /// An array with this layout, rearranged to have one axis for each of `labels`.
    pub(super) fn normalize<'b>(&self, x: Value<'b>, labels: &[Label]) -> Value<'b> {
        let dims = Vec::from_iter(labels.iter().map(|&label| self.extent(label)));
        x.reshape(self.extents()).transpose(self.order(labels)).reshape(dims)
    }

    /// The inverse of [`Layout::normalize`], for an array of `dims`.
    pub(super) fn restore<'b>(&self, x: Value<'b>, labels: &[Label], dims: &[usize]) -> Value<'b> {
        let order = self.order(labels);
        let mut back = Vec::from_iter(0..order.len());
        back.sort_by_key(|&position| order[position]);
        x.reshape(pick(&self.extents(), &order)).transpose(back).reshape(dims)
    }

    fn extents(&self) -> Vec<usize> {
        self.0.iter().map(|digit| digit.extent).collect()
    }

    /// The positions of the digits, sorted by label and then from the most significant.
    fn order(&self, labels: &[Label]) -> Vec<usize> {
        let mut order = Vec::from_iter(0..self.0.len());
        order.sort_by_key(|&at| {
            (labels.iter().position(|&label| label == self.0[at].label), Reverse(self.0[at].stride))
        });
        order
    }
}
