//! The built-in programs. Their sizes reach full and ragged tiles, and are small enough for the interpreter.

/// How many ways a program is compiled. Each is more than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Coverage {
    /// With the compiler's own choices.
    Default,
    /// Also for the `portable` target.
    Portable,
    /// Also with each plan that the autotuner could choose.
    EveryPlan,
}

/// A program for one element type.
pub(super) struct Case {
    pub name: String,
    pub text: String,
    pub coverage: Coverage,
}

/// A program in which `$T` stands for the element type.
struct Template {
    name: &'static str,
    text: &'static str,
    types: &'static [&'static str],
    coverage: Coverage,
}

macro_rules! template {
    ($name:literal, $types:expr, $coverage:ident) => {
        Template {
            name: $name,
            text: include_str!(concat!("programs/", $name, ".hlo")),
            types: $types,
            coverage: Coverage::$coverage,
        }
    };
}

const REDUCERS: &str = include_str!("programs/reducers.hlo");

const TEMPLATES: [Template; 17] = [
    template!("arithmetic", &["f32", "f16", "bf16", "f64", "c64"], Portable),
    template!("maths", &["f32"], Portable),
    template!("integers", &["s8", "u16", "s32", "s64"], Portable),
    template!("special_values", &["f32"], Default),
    template!("movement", &["f32", "s8"], Portable),
    template!("reductions", &["f32", "s32"], EveryPlan),
    template!("softmax", &["f32", "bf16"], EveryPlan),
    template!("gemm", &["f32", "f16", "bf16"], EveryPlan),
    template!("quantised_gemm", &["s8"], Default),
    template!("matrix_vector", &["f32", "f16", "bf16"], EveryPlan),
    template!("attention", &["f32", "f16", "bf16"], EveryPlan),
    template!("convolution", &["f32", "f16"], Default),
    template!("indexing", &["f32"], Portable),
    template!("sort_and_scan", &["f32"], Portable),
    template!("control_flow", &["f32"], Portable),
    template!("linear_algebra", &["f32"], Default),
    template!("random_bits", &["u32"], Default),
];

pub(super) fn all() -> impl Iterator<Item = Case> {
    TEMPLATES.iter().flat_map(|template| template.types.iter().map(|ty| template.for_type(ty)))
}

impl Template {
    fn for_type(&self, ty: &str) -> Case {
        let text = format!("HloModule {}\n{REDUCERS}{}", self.name, self.text.replace("$T", ty));
        Case { name: format!("{}/{ty}", self.name), text, coverage: self.coverage }
    }
}
