//! Convolutions of a dilated input, as in the gradient of a strided one.
//!
//! A kernel skips the holes by itself (see [`Taps`]) if the phases of the result are equally long, so they are made so.
//! Where whole phases meet no element, or all phases meet the same ones, a convolution with fewer holes does better.

use xlava_hlo::{Convolution, Op, PadDim, Value, WindowDim};
use xlava_shape::{ArrayShape, ElementType};

use crate::analysis::{Taps, gcd, pick};

/// With fewer input features a product is too shallow to gain from more columns.
const FEWEST_FEATURES: usize = 8;

/// A product with this many columns fills its tiles without taking the phases as further ones.
const ENOUGH_COLUMNS: usize = 16;

pub(super) fn expand<'b>(
    conv: &Convolution,
    [input, kernel]: [Value<'b>; 2],
    result: &ArrayShape,
) -> Option<Value<'b>> {
    if result.is_empty() || input.array().is_empty() {
        return None;
    }
    let product = Product { conv: conv.clone(), input, kernel, ty: result.element_type() };
    product.rewritten(result.dims())
}

#[derive(Clone)]
struct Product<'b> {
    conv: Convolution,
    input: Value<'b>,
    kernel: Value<'b>,
    /// That of the result.
    ty: ElementType,
}

impl<'b> Product<'b> {
    /// A better form of the convolution whose result has these dimensions, if there is one.
    fn rewritten(&self, dims: &[usize]) -> Option<Value<'b>> {
        (0..self.conv.window.len()).rev().find_map(|spatial| {
            self.without_common_factor(spatial, dims)
                .or_else(|| self.as_sub_pixels(spatial, dims))
                .or_else(|| self.with_equal_phases(spatial, dims))
        })
    }

    /// The convolution with another `window` along one axis, whose high padding is chosen to give `dims`.
    fn convolve(mut self, spatial: usize, window: WindowDim, dims: &[usize]) -> Value<'b> {
        let (extent, positions) = (self.input.dims()[self.conv.input_spatial[spatial]], dims[self.axis(spatial)]);
        let last_tap = (positions - 1) * window.stride + (window.size - 1) * window.window_dilation;
        let last_element = ((extent - 1) * window.base_dilation) as i64 + window.padding_low;
        self.conv.window[spatial] = WindowDim { padding_high: last_tap as i64 - last_element, ..window };
        self.rewritten(dims).unwrap_or_else(|| {
            let op = Op::Convolution(Box::new(self.conv));
            self.input.builder().op_as(op, &[self.input, self.kernel], ArrayShape::new(self.ty, dims))
        })
    }

    /// The result's axis for a spatial one.
    fn axis(&self, spatial: usize) -> usize {
        self.conv.output_spatial[spatial]
    }

    /// Computes a few positions too many, and drops them.
    fn with_equal_phases(&self, spatial: usize, dims: &[usize]) -> Option<Value<'b>> {
        let (window, axis) = (self.conv.window[spatial], self.axis(spatial));
        let mut longer = dims.to_vec();
        longer[axis] = dims[axis].next_multiple_of(Taps::of(&window).phases(dims[axis]));
        (longer != dims).then(|| self.clone().convolve(spatial, window, &longer).slice_in(axis, 0..dims[axis]))
    }

    /// If both dilations are multiples of some factor, only one position in so many meets any element.
    fn without_common_factor(&self, spatial: usize, dims: &[usize]) -> Option<Value<'b>> {
        let (window, axis) = (self.conv.window[spatial], self.axis(spatial));
        // Any distance between taps describes a single one.
        let window_dilation = if window.size == 1 { window.base_dilation } else { window.window_dilation };
        let factor = gcd(window.base_dilation, window_dilation);
        let first = window.padding_low.rem_euclid(factor as i64);
        if window.stride > 1 || factor == 1 || first as usize >= dims[axis] {
            return None;
        }
        let mut fewer = dims.to_vec();
        fewer[axis] = (dims[axis] - first as usize).div_ceil(factor);
        let denser = WindowDim {
            padding_low: (window.padding_low - first) / factor as i64,
            base_dilation: window.base_dilation / factor,
            window_dilation: window_dilation / factor,
            ..window
        };
        Some(spread(self.clone().convolve(spatial, denser, &fewer), axis, first, factor, dims[axis]))
    }

    /// A sub-pixel convolution: one of the undilated input, with a set of output features for each phase. The phases
    /// must have equally many taps or none, since a tap filled in with zero would turn an infinite input into NaN.
    fn as_sub_pixels(&self, spatial: usize, dims: &[usize]) -> Option<Value<'b>> {
        let (conv, window, axis) = (&self.conv, self.conv.window[spatial], self.axis(spatial));
        let extent = self.input.dims()[conv.input_spatial[spatial]];
        // Any distance between elements describes a single one.
        let period = if extent == 1 { window.size } else { window.base_dilation };
        let phases = period.min(window.size);
        let taps = window.size / phases;
        let groups = conv.feature_group_count * conv.batch_group_count;
        let columns = dims[conv.output_feature] / groups;

        let is_possible = window.stride == 1 && window.window_dilation == 1 && window.size.is_multiple_of(phases);
        let is_deep = self.kernel.dims()[conv.kernel_input_feature] >= FEWEST_FEATURES;
        let pays = phases > 1 && dims[axis] >= period && is_deep && (taps == 1 || columns < ENOUGH_COLUMNS);
        if !is_possible || !pays {
            return None;
        }

        // The results come in blocks of one period. The first block to meet an element begins at `origin`.
        let origin = window.padding_low - (window.size as i64 - 1);
        let first_block = (-origin).div_euclid(period as i64).max(0);
        let last_block = (dims[axis] as i64 - 1 - origin).div_euclid(period as i64).min((extent + taps - 2) as i64);
        let blocks = usize::try_from(last_block - first_block).ok()? + 1;

        // A later phase meets an element with an earlier tap.
        let tap_axis = conv.kernel_spatial[spatial];
        let kernel = unfold(self.kernel, tap_axis, [taps, phases, 1]);
        let kernel = if window.reversed { kernel } else { kernel.reverse([tap_axis + 1]) };
        let kernel = move_factor(kernel, tap_axis, conv.kernel_output_feature, groups);

        let mut sub_pixels = dims.to_vec();
        sub_pixels[axis] = blocks;
        sub_pixels[conv.output_feature] *= phases;
        let padding_low = taps as i64 - 1 - first_block;
        let dense = WindowDim { padding_low, reversed: window.reversed, ..WindowDim::new(taps, 1) };
        let result = Product { kernel, ..self.clone() }.convolve(spatial, dense, &sub_pixels);

        let result = unfold(result, conv.output_feature, [groups, phases, columns]);
        let result = spread(result, conv.output_feature + 1, 0, 1, period);
        let result = move_factor(result, conv.output_feature, axis, blocks);
        Some(spread(result, axis, origin + first_block * period as i64, 1, dims[axis]))
    }
}

/// `x` among zeros, along an axis of `extent` on which its elements stand `spacing` apart from `first` on.
fn spread(x: Value<'_>, axis: usize, first: i64, spacing: usize, extent: usize) -> Value<'_> {
    let last = first + ((x.dims()[axis] - 1) * spacing) as i64;
    let mut padding = vec![PadDim::default(); x.rank()];
    padding[axis] = PadDim { low: first, high: extent as i64 - 1 - last, interior: spacing - 1 };
    if padding[axis] == PadDim::default() { x } else { x.pad(0, padding) }
}

/// `x` with three axes in the place of one.
fn unfold(x: Value<'_>, axis: usize, factors: [usize; 3]) -> Value<'_> {
    let mut dims = x.dims();
    dims.splice(axis..=axis, factors);
    x.reshape(dims)
}

/// Joins the axis `from` again, which [`unfold`] took apart, but for its middle factor. That goes into the axis `into`,
/// behind a factor of `major`.
fn move_factor(x: Value<'_>, from: usize, into: usize, major: usize) -> Value<'_> {
    let (place_of_into, place_of_from) = if into < from { (into, from + 2) } else { (into + 2, from) };
    let x = unfold(x, place_of_into, [major, 1, x.dims()[place_of_into] / major]);
    let mut order = Vec::from_iter(0..x.rank());
    order.swap(place_of_from + 1, place_of_into + 1);
    let mut dims = pick(&x.dims(), &order);
    for axis in [from.min(into), from.max(into)] {
        let joined = dims[axis..axis + 3].iter().product();
        dims.splice(axis..axis + 3, [joined]);
    }
    x.transpose(order).reshape(dims)
}
