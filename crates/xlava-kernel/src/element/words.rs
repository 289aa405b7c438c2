//! Elements as the words that hold them in memory.

use xlava_shape::ElementType;

use crate::packing::pack_word;
use crate::{Element, Type, Value};

impl<'k> Element<'k> {
    /// The `U32` words that hold `elements`, which have one type and fill a whole number of words.
    ///
    /// Narrow elements that were loaded from one word give back that word, at no cost.
    pub fn pack(elements: &[Self]) -> Vec<Value<'k>> {
        let Some(ty) = elements.first().map(|element| element.ty) else { return Vec::new() };
        assert!(elements.iter().all(|element| element.ty == ty), "packed elements have one type");
        assert!((elements.len() * ty.byte_size()).is_multiple_of(4), "packed elements fill whole words");
        if ty.is_complex() {
            return Self::pack(&Vec::from_iter(elements.iter().flat_map(|z| [z.real(), z.imaginary()])));
        }
        let cells = Vec::from_iter(elements.iter().map(|element| element.to_bits()));
        match ty.byte_size() {
            8 => cells.iter().flat_map(|cell| [cell.low(), cell.high()]).collect(),
            4 => cells,
            bytes => cells.chunks(4 / bytes).map(|cells| pack_word(cells, ty.bit_width(), 8 * bytes as u32)).collect(),
        }
    }

    /// The inverse of [`Element::pack`].
    pub fn unpack(ty: ElementType, words: &[Value<'k>]) -> Vec<Self> {
        assert!((4 * words.len()).is_multiple_of(ty.byte_size()), "the words hold whole elements");
        if ty.is_complex() {
            return Self::unpack(ty.real_type(), words).chunks(2).map(|z| Self::complex(z[0], z[1])).collect();
        }
        let cells: Vec<Value> = match ty.byte_size() {
            8 => words.chunks(2).map(|pair| Value::join(pair[0], pair[1], Type::U64)).collect(),
            bytes => {
                words.iter().flat_map(|&word| (0..32).step_by(8 * bytes).map(move |shift| word >> shift)).collect()
            }
        };
        cells.into_iter().map(|cell| Self::from_bits(ty, cell)).collect()
    }
}
