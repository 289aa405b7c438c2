//! The enums that HLO text spells as one word.

macro_rules! keywords {
    ($($(#[$attribute:meta])* $name:ident { $($(#[$note:meta])* $variant:ident $text:literal),* $(,)? })*) => {$(
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name {
            $(#[doc = concat!("`", $text, "`")] $(#[$note])* $variant,)*
        }

        impl $name {
            /// Every variant.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The spelling in HLO text.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }

            /// The variant with this spelling in HLO text.
            pub fn from_name(name: &str) -> Option<Self> {
                match name { $($text => Some(Self::$variant),)* _ => None }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.name())
            }
        }
    )*};
}

keywords! {
    /// An elementwise function of one array.
    #[non_exhaustive]
    UnaryOp {
        Abs "abs", Acos "acos", Acosh "acosh", Asin "asin", Asinh "asinh", Atanh "atanh", Cbrt "cbrt", Ceil "ceil",
        Clz "count-leading-zeros", Cos "cosine", Cosh "cosh", Erf "erf", Exp "exponential",
        Expm1 "exponential-minus-one", Floor "floor", Imag "imag", IsFinite "is-finite", Log "log",
        Log1p "log-plus-one", Logistic "logistic", Negate "negate", Not "not", Popcnt "popcnt", Real "real",
        RoundNearestAfz "round-nearest-afz", RoundNearestEven "round-nearest-even", Rsqrt "rsqrt", Sign "sign",
        Sin "sine", Sinh "sinh", Sqrt "sqrt", Tan "tan", Tanh "tanh",
    }

    /// An elementwise function of two arrays of one shape.
    #[non_exhaustive]
    BinaryOp {
        Add "add", And "and", Atan2 "atan2", Complex "complex", Divide "divide", Maximum "maximum",
        Minimum "minimum", Multiply "multiply", Or "or", Power "power", Remainder "remainder",
        ShiftLeft "shift-left", ShiftRightArithmetic "shift-right-arithmetic",
        ShiftRightLogical "shift-right-logical", Subtract "subtract", Xor "xor",
    }

    /// What a comparison asks.
    Direction { Eq "EQ", Ne "NE", Lt "LT", Le "LE", Gt "GT", Ge "GE" }

    /// How much accuracy a product asks for.
    #[derive(Default)]
    #[non_exhaustive]
    Precision { #[default] Default "default", High "high", Highest "highest" }

    /// How a `dot` multiplies and sums: see [`DotAlgorithm::arithmetic`].
    #[derive(Default)]
    #[non_exhaustive]
    DotAlgorithm {
        #[default] Unset "unset",
        AnyF8F32 "dot_any_f8_any_f8_f32", AnyF8F32FastAccumulation "dot_any_f8_any_f8_f32_fast_accum",
        F16F16 "dot_f16_f16_f16", F16F32 "dot_f16_f16_f32", Bf16Bf16 "dot_bf16_bf16_bf16", Bf16F32 "dot_bf16_bf16_f32",
        Bf16F32X3 "dot_bf16_bf16_f32_x3", Bf16F32X6 "dot_bf16_bf16_f32_x6", Bf16F32X9 "dot_bf16_bf16_f32_x9",
        Tf32F32 "dot_tf32_tf32_f32", Tf32F32X3 "dot_tf32_tf32_f32_x3", F32F32 "dot_f32_f32_f32",
        F64F64 "dot_f64_f64_f64",
    }

    /// Which Fourier transform to take.
    FftKind { Fft "FFT", Ifft "IFFT", Rfft "RFFT", Irfft "IRFFT" }

    /// What a triangular solve does to its matrix first.
    #[derive(Default)]
    Transposition { #[default] None "NO_TRANSPOSE", Transpose "TRANSPOSE", Adjoint "ADJOINT" }

    /// What `rng` draws from.
    Distribution { Uniform "rng_uniform", Normal "rng_normal" }

    /// The generator behind `rng-bit-generator`.
    #[non_exhaustive]
    RngAlgorithm { Default "rng_default", ThreeFry "rng_three_fry", Philox "rng_philox" }

    /// What leads a fusion. It does not change what the fusion computes.
    #[derive(Default)]
    #[non_exhaustive]
    FusionKind { #[default] Loop "kLoop", Input "kInput", Output "kOutput", Custom "kCustom" }

    /// The calling convention that a custom call asks for.
    #[derive(Default)]
    #[non_exhaustive]
    ApiVersion {
        Unspecified "API_VERSION_UNSPECIFIED",
        #[default] Original "API_VERSION_ORIGINAL",
        StatusReturning "API_VERSION_STATUS_RETURNING",
        StatusReturningUnified "API_VERSION_STATUS_RETURNING_UNIFIED",
        TypedFfi "API_VERSION_TYPED_FFI",
    }
}

impl BinaryOp {
    /// Whether the operands can change places, the payload of a NaN aside.
    pub const fn is_commutative(self) -> bool {
        matches!(self, Self::Add | Self::And | Self::Maximum | Self::Minimum | Self::Multiply | Self::Or | Self::Xor)
    }
}

impl Direction {
    /// The direction that gives the same answer with the operands exchanged.
    #[must_use]
    pub const fn swapped(self) -> Self {
        match self {
            Self::Lt => Self::Gt,
            Self::Le => Self::Ge,
            Self::Gt => Self::Lt,
            Self::Ge => Self::Le,
            Self::Eq | Self::Ne => self,
        }
    }
}
