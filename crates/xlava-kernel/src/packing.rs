//! Packs narrow values into words, by tracing each one's bits back to where they already are.

use crate::ir::Pure;
use crate::{Type, Value};

/// Some neighbouring bits of a 32-bit value.
#[derive(Clone, Copy)]
struct Field<'k> {
    source: Value<'k>,
    offset: u32,
    width: u32,
}

/// A word that has the low `width` bits of each of `cells`, `pitch` bits apart and lowest first. The rest are zero.
pub(crate) fn pack_word<'k>(cells: &[Value<'k>], width: u32, pitch: u32) -> Value<'k> {
    let fields = Vec::from_iter(cells.iter().map(|&source| Field { source, offset: 0, width }.traced()));
    if let Some(word) = already_packed(&fields, pitch).or_else(|| pair_of_halves(&fields)) {
        return word;
    }
    let placed = (0..).zip(&fields).map(|(number, field)| field.moved_to(number * pitch));
    placed.reduce(|low, high| low | high).expect("a word has at least one cell")
}

/// A word that holds the low 16 bits of `bits`, and which of its halves does.
pub(crate) fn locate_half(bits: Value) -> (Value, u32) {
    let field = Field { source: bits, offset: 0, width: 16 }.traced();
    if field.is_half() { (field.source.to_bits(), field.offset / 16) } else { (bits, 0) }
}

/// The word, if the fields all lie in place in one value, or are chosen together between two such values.
fn already_packed<'k>(fields: &[Field<'k>], pitch: u32) -> Option<Value<'k>> {
    let first = fields[0].source;
    let places = || (0..).step_by(pitch as usize).zip(fields);
    if fields.iter().all(|field| field.source.constant_bits().is_some()) {
        return places().map(|(place, field)| field.moved_to(place)).reduce(|low, high| low | high);
    }
    if places().all(|(place, field)| field.source.id == first.id && field.offset == place) {
        return Some(first.to_bits() & fields.iter().fold(0, |mask, field| mask | field.mask()));
    }
    let condition = first.operand_of(Pure::Select, 0)?;
    let arm = |position: usize| {
        let mut chosen = Vec::new();
        for field in fields {
            field.source.operand_of(Pure::Select, 0).filter(|own| own.id == condition.id)?;
            chosen.push(Field { source: field.source.operand_of(Pure::Select, position)?, ..*field }.traced());
        }
        already_packed(&chosen, pitch)
    };
    Some(condition.select(arm(1)?, arm(2)?))
}

/// The word, if it is two floats that the hardware converts to f16, which it can do for both at once.
fn pair_of_halves<'k>(fields: &[Field<'k>]) -> Option<Value<'k>> {
    let &[low, high] = fields else { return None };
    let float = |field: Field<'k>| {
        field.source.operand_of(Pure::PackHalves, field.offset as usize / 16).filter(|_| field.is_half())
    };
    Some(low.source.kernel.intern(Pure::PackHalves, Type::U32, &[float(low)?, float(high)?]))
}

impl<'k> Field<'k> {
    fn mask(self) -> u32 {
        ((1 << self.width) - 1) << self.offset
    }

    fn is_half(self) -> bool {
        self.width == 16 && self.offset.is_multiple_of(16)
    }

    /// The same bits, before all the casts, shifts and masks that leave them as they are.
    fn traced(mut self) -> Self {
        while let Some(earlier) = self.earlier() {
            self = earlier;
        }
        self
    }

    fn earlier(self) -> Option<Self> {
        let with_constant = |op| {
            let constant = self.source.operand_of(op, 1)?.constant_bits()?;
            Some((self.source.operand_of(op, 0)?, constant as u32))
        };
        if let Some(source) = self.source.operand_of(Pure::Bitcast, 0) {
            Some(Field { source, ..self })
        } else if let Some((source, mask)) = with_constant(Pure::And) {
            (mask & self.mask() == self.mask()).then_some(Field { source, ..self })
        } else if let Some((source, count)) = with_constant(Pure::ShiftRight) {
            let offset = self.offset.saturating_add(count);
            (offset <= 32 - self.width).then_some(Field { source, offset, ..self })
        } else {
            let (source, count) = with_constant(Pure::ShiftLeft)?;
            Some(Field { source, offset: self.offset.checked_sub(count)?, ..self })
        }
    }

    /// A word with these bits from `place` on, and no others.
    fn moved_to(self, place: u32) -> Value<'k> {
        let bits = self.source.to_bits();
        let (moved, kept) = match place.checked_sub(self.offset) {
            Some(up) => (bits << up, u32::MAX << up),
            None => (bits >> (self.offset - place), u32::MAX >> (self.offset - place)),
        };
        let mask = Field { offset: place, ..self }.mask();
        if kept == mask { moved } else { moved & mask }
    }
}
