//! The compact notations of windows, padding and convolution labels, both ways.

use super::Result;
use super::attributes::Attributes;
use super::cursor::Cursor;
use super::print_attributes::joined;
use crate::{Convolution, ErrorKind, PadDim, WindowDim};

impl Cursor<'_> {
    /// One item for each dimension, with `x` between them.
    fn crossed<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.follows_directly() && self.eat("x") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn edges(&mut self) -> Result<(i64, i64)> {
        let low = self.integer()?;
        self.expect("_")?;
        Ok((low, self.integer()?))
    }

    /// `1_2x0_0_1`
    pub(super) fn padding(&mut self) -> Result<Vec<PadDim>> {
        self.crossed(|text| {
            let (low, high) = text.edges()?;
            Ok(PadDim {
                low,
                high,
                interior: if text.follows_directly() && text.eat("_") { text.integer()? } else { 0 },
            })
        })
    }

    /// `{size=3x3 stride=2x2 pad=1_1x1_1}`
    pub(super) fn window(&mut self) -> Result<Vec<WindowDim>> {
        let mut fields = Attributes::braced(self)?;
        let sizes = fields.or_default("size", |text| text.crossed(Self::integer))?;
        let mut window: Vec<_> = sizes.into_iter().map(|size| WindowDim::new(size, 1)).collect();
        let mut field = |name, set: fn(&mut Self, &mut WindowDim) -> Result<()>| {
            let mut dims = window.iter_mut();
            fields.optional(name, |text| {
                let start = *text;
                let unequal = || start.fail(ErrorKind::Invalid, format_args!("`{name}` and `size` differ in length"));
                text.crossed(|text| dims.next().map_or_else(unequal, |dim| set(text, dim)))?;
                dims.next().map_or(Ok(()), |_| unequal())
            })
        };
        field("stride", |text, dim| text.integer().map(|stride| dim.stride = stride))?;
        field("pad", |text, dim| text.edges().map(|edges| (dim.padding_low, dim.padding_high) = edges))?;
        field("lhs_dilate", |text, dim| text.integer().map(|dilation| dim.base_dilation = dilation))?;
        field("rhs_dilate", |text, dim| text.integer().map(|dilation| dim.window_dilation = dilation))?;
        field("rhs_reversal", |text, dim| text.integer().map(|reversed: u8| dim.reversed = reversed != 0))?;
        fields.finish("a window").map(|()| window)
    }

    /// `b01f_01io->b01f`
    pub(super) fn dim_labels(&mut self, conv: &mut Convolution) -> Result<()> {
        (conv.input_batch, conv.input_feature, conv.input_spatial) = self.labels('b', 'f')?;
        self.expect("_")?;
        (conv.kernel_input_feature, conv.kernel_output_feature, conv.kernel_spatial) = self.labels('i', 'o')?;
        self.expect("->")?;
        (conv.output_batch, conv.output_feature, conv.output_spatial) = self.labels('b', 'f')?;
        Ok(())
    }

    /// The positions of two letters, and of the digits in their order.
    fn labels(&mut self, first: char, second: char) -> Result<(usize, usize, Vec<usize>)> {
        let start = *self;
        let labels = self.take_while(|c| c.is_ascii_alphanumeric());
        let spatial = (0..labels.len().saturating_sub(2)).map(|dim| labels.find(char::from_digit(dim as u32, 10)?));
        match (labels.find(first), labels.find(second), spatial.collect()) {
            (Some(first), Some(second), Some(spatial)) => Ok((first, second, spatial)),
            _ => start.expected(format_args!("`{first}`, `{second}` and a digit for each spatial dimension")),
        }
    }
}

pub(super) fn padding_text(padding: &[PadDim]) -> String {
    let interior = |dim: &PadDim| if dim.interior > 0 { format!("_{}", dim.interior) } else { String::new() };
    joined(padding.iter().map(|dim| format!("{}_{}{}", dim.low, dim.high, interior(dim))), "x")
}

pub(super) fn window_text(window: &[WindowDim]) -> String {
    let field = |name: &str, value: fn(&WindowDim) -> String| {
        let is_needed = window.iter().any(|dim| name == "size" || value(dim) != value(&WindowDim::default()));
        is_needed.then(|| format!("{name}={}", joined(window.iter().map(value), "x")))
    };
    let fields = [
        field("size", |dim| dim.size.to_string()),
        field("stride", |dim| dim.stride.to_string()),
        field("pad", |dim| format!("{}_{}", dim.padding_low, dim.padding_high)),
        field("lhs_dilate", |dim| dim.base_dilation.to_string()),
        field("rhs_dilate", |dim| dim.window_dilation.to_string()),
        field("rhs_reversal", |dim| u8::from(dim.reversed).to_string()),
    ];
    format!("{{{}}}", joined(fields.into_iter().flatten(), " "))
}

pub(super) fn dim_labels_text(conv: &Convolution) -> String {
    let labels = |named: [(usize, char); 2], spatial: &[usize]| {
        let mut labels: Vec<_> = spatial.iter().copied().zip('0'..).chain(named).collect();
        labels.sort_unstable();
        labels.into_iter().map(|(_, label)| label).collect::<String>()
    };
    let input = labels([(conv.input_batch, 'b'), (conv.input_feature, 'f')], &conv.input_spatial);
    let kernel = labels([(conv.kernel_input_feature, 'i'), (conv.kernel_output_feature, 'o')], &conv.kernel_spatial);
    let output = labels([(conv.output_batch, 'b'), (conv.output_feature, 'f')], &conv.output_spatial);
    format!("{input}_{kernel}->{output}")
}
