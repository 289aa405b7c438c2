//! Mathematical functions of `F32` and `F64` values, with C's special values.
//!
//! Drivers' own functions are too loose, and missing in f64, so these are built from arithmetic alone. None relies on
//! `mul_add` being fused or on subnormals being kept. Only [`fmod`] loops, and only the reduction of a huge angle
//! branches. `docs/accuracy.md` lists their errors.

mod coefficients;
mod complex;
mod complex_functions;
mod division;
mod double;
mod exact;
mod exponential;
mod float;
mod logarithm;
mod power;
mod special;
mod trigonometry;

pub use self::complex::Complex;
pub use self::division::{correct_quotient, divide, divide_scaled};
pub use self::exact::{fmod, maximum, minimum, round_away, round_even};
pub use self::exponential::{coarse_exp, cosh, exp, expm1, logistic, sinh, tanh};
pub use self::logarithm::{acosh, asinh, atanh, log, log1p};
pub use self::power::{cbrt, pow};
pub use self::special::erf;
pub use self::trigonometry::{acos, asin, atan2, cos, sin, tan};
