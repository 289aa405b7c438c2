//! StableHLO spells a dot's algorithm as types and counts, where HLO names it.

use xlava_hlo::DotAlgorithm;
use xlava_shape::ElementType;

use crate::error::Result;
use crate::mlir::{Attribute, Dictionary, Type};

/// The algorithm that a `dot_general` asks for. One that HLO has no name for is left unset, for full accuracy.
pub(super) fn dot_algorithm(attributes: &Dictionary) -> Result<DotAlgorithm> {
    let type_name = |attribute: &str| match attributes.get(attribute) {
        Some(Attribute::Type(Type::Element(ty))) if is_f8(*ty) => Some("any_f8".to_string()),
        Some(Attribute::Type(Type::Element(ty))) => Some(ty.to_string()),
        Some(Attribute::Type(Type::Other(name))) => Some(name.to_string()),
        _ => None,
    };
    let [Some(lhs), Some(rhs), Some(sum)] =
        ["lhs_precision_type", "rhs_precision_type", "accumulation_type"].map(type_name)
    else {
        return Ok(DotAlgorithm::Unset);
    };
    let suffix = match attributes.integer_or("num_primitive_operations", 1u64)? {
        1 if lhs == "any_f8" && attributes.flag("allow_imprecise_accumulation")? => "_fast_accum".to_string(),
        1 => String::new(),
        products => format!("_x{products}"),
    };
    Ok(DotAlgorithm::from_name(&format!("dot_{lhs}_{rhs}_{sum}{suffix}")).unwrap_or_default())
}

fn is_f8(ty: ElementType) -> bool {
    ty.is_float() && ty.bit_width() == 8
}
