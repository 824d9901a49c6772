//! The pure operations: their names, types and SPIR-V encodings. [`super::meaning`] says what they compute.

use super::Class::{Bool, Float, Int};
use super::Signature::{self, *};
use super::spv;

/// The SPIR-V instruction for an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// A core instruction with the same operands.
    Core(spv::Op),
    /// A GLSL.std.450 instruction with the same operands.
    Glsl(spv::GlslStd450Op),
    /// The reader and the writer choose among several instructions.
    Special,
    /// There is none: only the back ends use it.
    Machine,
}

macro_rules! operations {
    (
        core { $($core:ident $core_name:literal $core_signature:expr, $opcode:ident, $core_doc:literal;)* }
        glsl { $($glsl:ident $glsl_name:literal $glsl_signature:expr, $number:ident, $glsl_doc:literal;)* }
        special { $($special:ident $special_name:literal $special_signature:expr, $special_doc:literal;)* }
        machine { $($machine:ident $machine_name:literal $machine_signature:expr, $machine_doc:literal;)* }
    ) => {
        operations! {
            $($core $core_name $core_signature, Encoding::Core(spv::Op::$opcode), $core_doc;)*
            $($glsl $glsl_name $glsl_signature, Encoding::Glsl(spv::GlslStd450Op::$number), $glsl_doc;)*
            $($special $special_name $special_signature, Encoding::Special, $special_doc;)*
            $($machine $machine_name $machine_signature, Encoding::Machine, $machine_doc;)*
        }

        impl Op {
            /// The operations that SPIR-V can express. The rest of [`Op::ALL`] follow them.
            pub const PORTABLE: &[Self] = &[$(Self::$core,)* $(Self::$glsl,)* $(Self::$special,)*];

            /// The operation that a core instruction performs.
            pub fn from_core(opcode: spv::Op) -> Option<Self> {
                match opcode {
                    $(spv::Op::$opcode => Some(Self::$core),)*
                    _ => None,
                }
            }

            /// The operation that a GLSL.std.450 instruction performs.
            pub fn from_glsl(number: spv::GlslStd450Op) -> Option<Self> {
                match number {
                    $(spv::GlslStd450Op::$number => Some(Self::$glsl),)*
                    _ => None,
                }
            }
        }
    };
    ($($op:ident $name:literal $signature:expr, $encoding:expr, $doc:literal;)*) => {
        /// An operation whose result depends on its operands alone.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Op {
            $(#[doc = $doc] $op,)*
        }

        impl Op {
            /// Every operation, in the order of `op as usize`.
            pub const ALL: &[Self] = &[$(Self::$op,)*];

            /// The name in rule files and IR text.
            pub fn name(self) -> &'static str {
                match self { $(Self::$op => $name,)* }
            }

            /// The operation with this name.
            pub fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$op),)*
                    _ => None,
                }
            }

            /// One line on what it computes.
            pub fn description(self) -> &'static str {
                match self { $(Self::$op => $doc,)* }
            }

            /// The types it takes and gives.
            pub fn signature(self) -> Signature {
                match self { $(Self::$op => $signature,)* }
            }

            /// How it is written in SPIR-V.
            pub fn encoding(self) -> Encoding {
                match self { $(Self::$op => $encoding,)* }
            }
        }
    };
}

operations! {
    core {
        IAdd "iadd" Same(Int, 2), IAdd, "`a + b`, wrapping.";
        ISub "isub" Same(Int, 2), ISub, "`a - b`, wrapping.";
        IMul "imul" Same(Int, 2), IMul, "`a * b`, wrapping.";
        UDiv "udiv" Same(Int, 2), UDiv, "Unsigned `a / b`.";
        SDiv "sdiv" Same(Int, 2), SDiv, "Signed `a / b`, rounded towards zero.";
        UMod "umod" Same(Int, 2), UMod, "Unsigned remainder.";
        SRem "srem" Same(Int, 2), SRem, "Signed remainder with the sign of `a`.";
        SMod "smod" Same(Int, 2), SMod, "Signed remainder with the sign of `b`.";
        INeg "ineg" Same(Int, 1), SNegate, "`-a`, wrapping.";
        IAnd "iand" Same(Int, 2), BitwiseAnd, "`a & b`.";
        IOr "ior" Same(Int, 2), BitwiseOr, "`a | b`.";
        IXor "ixor" Same(Int, 2), BitwiseXor, "`a ^ b`.";
        INot "inot" Same(Int, 1), Not, "`~a`.";
        Shl "shl" Shift, ShiftLeftLogical, "`a << b`.";
        UShr "ushr" Shift, ShiftRightLogical, "`a >> b`, filling with zeros.";
        SShr "sshr" Shift, ShiftRightArithmetic, "`a >> b`, filling with the sign.";
        BitCount "bitcount" Same(Int, 1), BitCount, "The number of set bits.";
        BitReverse "bitreverse" Same(Int, 1), BitReverse, "The bits in reverse order.";
        UBfe "ubfe" BitField(1), BitFieldUExtract, "`c` bits of `a` from bit `b`, zero-extended.";
        SBfe "sbfe" BitField(1), BitFieldSExtract, "`c` bits of `a` from bit `b`, sign-extended.";
        Bfi "bfi" BitField(2), BitFieldInsert, "`a` with `d` bits from bit `c` taken from the bottom of `b`.";
        IEq "ieq" Test(Int, 2), IEqual, "`a == b`.";
        INe "ine" Test(Int, 2), INotEqual, "`a != b`.";
        ULt "ult" Test(Int, 2), ULessThan, "Unsigned `a < b`.";
        ULe "ule" Test(Int, 2), ULessThanEqual, "Unsigned `a <= b`.";
        UGt "ugt" Test(Int, 2), UGreaterThan, "Unsigned `a > b`.";
        UGe "uge" Test(Int, 2), UGreaterThanEqual, "Unsigned `a >= b`.";
        SLt "slt" Test(Int, 2), SLessThan, "Signed `a < b`.";
        SLe "sle" Test(Int, 2), SLessThanEqual, "Signed `a <= b`.";
        SGt "sgt" Test(Int, 2), SGreaterThan, "Signed `a > b`.";
        SGe "sge" Test(Int, 2), SGreaterThanEqual, "Signed `a >= b`.";

        And "and" Same(Bool, 2), LogicalAnd, "Both are true.";
        Or "or" Same(Bool, 2), LogicalOr, "Either is true.";
        Xor "xor" Same(Bool, 2), LogicalNotEqual, "The booleans differ.";
        Xnor "xnor" Same(Bool, 2), LogicalEqual, "The booleans are equal.";
        Not "not" Same(Bool, 1), LogicalNot, "The opposite boolean.";
        Any "any" Reduce(Bool, 1), Any, "Some lane is true.";
        All "all" Reduce(Bool, 1), All, "Every lane is true.";
        Select "select" Signature::Select, Select, "`b` where `a` holds, otherwise `c`.";

        FAdd "fadd" Same(Float, 2), FAdd, "`a + b`.";
        FSub "fsub" Same(Float, 2), FSub, "`a - b`.";
        FMul "fmul" Same(Float, 2), FMul, "`a * b`.";
        FDiv "fdiv" Same(Float, 2), FDiv, "`a / b`.";
        FRem "frem" Same(Float, 2), FRem, "`a - b * trunc(a / b)`.";
        FMod "fmod" Same(Float, 2), FMod, "`a - b * floor(a / b)`.";
        FNeg "fneg" Same(Float, 1), FNegate, "`a` with its sign flipped.";
        FEq "feq" Test(Float, 2), FOrdEqual, "`a == b`, false on NaN.";
        FNe "fne" Test(Float, 2), FOrdNotEqual, "`a != b`, false on NaN.";
        FLt "flt" Test(Float, 2), FOrdLessThan, "`a < b`, false on NaN.";
        FLe "fle" Test(Float, 2), FOrdLessThanEqual, "`a <= b`, false on NaN.";
        FGt "fgt" Test(Float, 2), FOrdGreaterThan, "`a > b`, false on NaN.";
        FGe "fge" Test(Float, 2), FOrdGreaterThanEqual, "`a >= b`, false on NaN.";
        FUEq "fueq" Test(Float, 2), FUnordEqual, "`a == b`, true on NaN.";
        FUNe "fune" Test(Float, 2), FUnordNotEqual, "`a != b`, true on NaN.";
        FULt "fult" Test(Float, 2), FUnordLessThan, "`a < b`, true on NaN.";
        FULe "fule" Test(Float, 2), FUnordLessThanEqual, "`a <= b`, true on NaN.";
        FUGt "fugt" Test(Float, 2), FUnordGreaterThan, "`a > b`, true on NaN.";
        FUGe "fuge" Test(Float, 2), FUnordGreaterThanEqual, "`a >= b`, true on NaN.";
        IsNan "isnan" Test(Float, 1), IsNan, "`a` is NaN.";
        IsInf "isinf" Test(Float, 1), IsInf, "`a` is infinite.";

        FToU "ftou" Convert(Float, Int), ConvertFToU, "A float as an unsigned integer, rounded towards zero.";
        FToS "ftos" Convert(Float, Int), ConvertFToS, "A float as a signed integer, rounded towards zero.";
        UToF "utof" Convert(Int, Float), ConvertUToF, "An unsigned integer as a float.";
        SToF "stof" Convert(Int, Float), ConvertSToF, "A signed integer as a float.";
        UConvert "uconvert" Convert(Int, Int), UConvert, "An integer truncated or zero-extended.";
        SConvert "sconvert" Convert(Int, Int), SConvert, "An integer truncated or sign-extended.";
        FConvert "fconvert" Convert(Float, Float), FConvert, "A float at another width.";
        Bitcast "bitcast" Signature::Bitcast, Bitcast, "The same bits as another type.";

        Dot "dot" Reduce(Float, 2), Dot, "The dot product.";
        MatVec "matvec" Signature::MatVec, MatrixTimesVector, "A matrix times a column vector.";
        VecMat "vecmat" Signature::VecMat, VectorTimesMatrix, "A row vector times a matrix.";
        MatMul "matmul" Signature::MatMul, MatrixTimesMatrix, "A matrix times a matrix.";
        MatScale "matscale" Signature::MatScale, MatrixTimesScalar, "A matrix times a scalar.";
        Outer "outer" Signature::Outer, OuterProduct, "A column vector times a row vector.";
        Transpose "transpose" Signature::Transpose, Transpose, "Rows as columns.";

        Copy "copy" Signature::Copy, CopyObject, "`a` itself.";
        GetLane "getlane" Signature::GetLane, VectorExtractDynamic, "Lane `b` of `a`, where `b` may vary.";
        SetLane "setlane" Signature::SetLane, VectorInsertDynamic, "`a` with `b` in lane `c`, where `c` may vary.";
    }
    glsl {
        IAbs "iabs" Same(Int, 1), SAbs, "Signed `|a|`, wrapping.";
        ISign "isign" Same(Int, 1), SSign, "-1, 0 or 1.";
        UMin "umin" Same(Int, 2), UMin, "The unsigned minimum.";
        UMax "umax" Same(Int, 2), UMax, "The unsigned maximum.";
        SMin "smin" Same(Int, 2), SMin, "The signed minimum.";
        SMax "smax" Same(Int, 2), SMax, "The signed maximum.";
        UClamp "uclamp" Same(Int, 3), UClamp, "Unsigned `min(max(a, b), c)`, where `b <= c`.";
        SClamp "sclamp" Same(Int, 3), SClamp, "Signed `min(max(a, b), c)`, where `b <= c`.";
        FindLsb "findlsb" Same(Int, 1), FindILsb, "The number of the lowest set bit, or -1.";
        FindUMsb "findumsb" Same(Int, 1), FindUMsb, "The number of the highest set bit, or -1.";
        FindSMsb "findsmsb" Same(Int, 1), FindSMsb, "The number of the highest bit unlike the sign, or -1.";

        FAbs "fabs" Same(Float, 1), FAbs, "`a` with its sign cleared.";
        FSign "fsign" Same(Float, 1), FSign, "-1, 0 or 1.";
        Floor "floor" Same(Float, 1), Floor, "Rounded down.";
        Ceil "ceil" Same(Float, 1), Ceil, "Rounded up.";
        Trunc "trunc" Same(Float, 1), Trunc, "Rounded towards zero.";
        Round "round" Same(Float, 1), Round, "Rounded to nearest; the driver chooses on a tie.";
        RoundEven "roundeven" Same(Float, 1), RoundEven, "Rounded to nearest, ties to even.";
        Fract "fract" Same(Float, 1), Fract, "`a - floor(a)`.";
        FMin "fmin" Same(Float, 2), FMin, "The minimum; a driver need not discard a NaN.";
        FMax "fmax" Same(Float, 2), FMax, "The maximum; a driver need not discard a NaN.";
        FClamp "fclamp" Same(Float, 3), FClamp, "`fmin(fmax(a, b), c)`, where `b <= c`.";
        NMin "nmin" Same(Float, 2), NMin, "The minimum, discarding a NaN.";
        NMax "nmax" Same(Float, 2), NMax, "The maximum, discarding a NaN.";
        NClamp "nclamp" Same(Float, 3), NClamp, "`nmin(nmax(a, b), c)`, where `b <= c`.";
        Fma "fma" Same(Float, 3), Fma, "`a * b + c`, rounded once.";
        Mix "mix" Same(Float, 3), FMix, "`a * (1 - c) + b * c`.";
        Step "step" Same(Float, 2), Step, "0 if `b < a`, otherwise 1.";
        SmoothStep "smoothstep" Same(Float, 3), SmoothStep, "Hermite interpolation of `c` from `a` to `b`, where `a < b`.";
        Sqrt "sqrt" Same(Float, 1), Sqrt, "The square root.";
        RSqrt "rsqrt" Same(Float, 1), InverseSqrt, "`1 / sqrt(a)`.";
        Exp "exp" Same(Float, 1), Exp, "e to the power `a`.";
        Exp2 "exp2" Same(Float, 1), Exp2, "2 to the power `a`.";
        Log "log" Same(Float, 1), Log, "The natural logarithm.";
        Log2 "log2" Same(Float, 1), Log2, "The logarithm to base 2.";
        Pow "pow" Same(Float, 2), Pow, "`a` to the power `b`, where `a > 0`, or `a == 0` and `b > 0`.";
        Sin "sin" Same(Float, 1), Sin, "The sine.";
        Cos "cos" Same(Float, 1), Cos, "The cosine.";
        Tan "tan" Same(Float, 1), Tan, "The tangent.";
        Asin "asin" Same(Float, 1), Asin, "The arc sine.";
        Acos "acos" Same(Float, 1), Acos, "The arc cosine.";
        Atan "atan" Same(Float, 1), Atan, "The arc tangent.";
        Atan2 "atan2" Same(Float, 2), Atan2, "The angle of the point `(b, a)`.";
        Sinh "sinh" Same(Float, 1), Sinh, "The hyperbolic sine.";
        Cosh "cosh" Same(Float, 1), Cosh, "The hyperbolic cosine.";
        Tanh "tanh" Same(Float, 1), Tanh, "The hyperbolic tangent.";
        Asinh "asinh" Same(Float, 1), Asinh, "The inverse hyperbolic sine.";
        Acosh "acosh" Same(Float, 1), Acosh, "The inverse hyperbolic cosine.";
        Atanh "atanh" Same(Float, 1), Atanh, "The inverse hyperbolic tangent.";
        Radians "radians" Same(Float, 1), Radians, "Degrees as radians.";
        Degrees "degrees" Same(Float, 1), Degrees, "Radians as degrees.";

        Length "length" Reduce(Float, 1), Length, "`sqrt(dot(a, a))`.";
        Distance "distance" Reduce(Float, 2), Distance, "`length(a - b)`.";
        Normalize "normalize" Same(Float, 1), Normalize, "`a * rsqrt(dot(a, a))`.";
        Cross "cross" Signature::Cross, Cross, "The cross product.";
        Reflect "reflect" Same(Float, 2), Reflect, "`a - 2 * dot(b, a) * b`.";
        Refract "refract" Signature::Refract, Refract, "`a` refracted at the normal `b` by the ratio `c`.";
        FaceForward "faceforward" Same(Float, 3), FaceForward, "`a` if `dot(c, b) < 0`, otherwise `-a`.";
        Determinant "determinant" Signature::Determinant, Determinant, "The determinant.";
        Inverse "inverse" Signature::Inverse, MatrixInverse, "The inverse matrix.";
    }
    special {
        Construct "construct" Signature::Construct, "A vector of scalars, a matrix of columns, or an aggregate of members.";
        Extract "extract" Signature::Extract, "The lane, column or member of `a` at the constant index `b`.";
        Insert "insert" Signature::Insert, "The struct or array `a` with `b` at the constant index `c`.";
        Swizzle "swizzle" Signature::Swizzle, "The lanes of `a` that the constant vector `b` lists.";
        Splat "splat" Signature::Splat, "The scalar `a` in every lane.";
        LoopPhi "loop-phi" Signature::Select, "In rules only: `b` on the first trip of the loop `a`, and then `c`.";
        IfPhi "if-phi" Signature::Select, "In rules only: `b` or `c`, from the two arms of `if a`.";
    }
    machine {
        Rcp "rcp" Same(Float, 1), "`1 / a`.";
        SinTurns "sinturns" Same(Float, 1), "The sine of `a` whole turns.";
        CosTurns "costurns" Same(Float, 1), "The cosine of `a` whole turns.";
        FractBelow "fractbelow" Same(Float, 1), "`fract(a)`, but the float below 1 where that rounds to 1.";
        FMulZ "fmulz" Same(Float, 2), "`a * b`, but 0 if either is 0.";
        Scale "scale" Same(Float, 2), "`a * b + 0`: a factor on the instruction that computes `a`.";
        NegSource "neg-source" Same(Float, 1), "`-a`, as a modifier on the instruction that reads it.";
        AbsSource "abs-source" Same(Float, 1), "`|a|`, as a modifier on the instruction that reads it.";
        ClampResult "clamp-result" Same(Float, 1), "`a` clamped to [0, 1], by the instruction that computes it.";
        FMin3 "fmin3" Same(Float, 3), "The least of three, discarding NaN.";
        FMax3 "fmax3" Same(Float, 3), "The greatest of three, discarding NaN.";
        FMed3 "fmed3" Same(Float, 3), "The middle of three, or the least if one is NaN.";
        CubeFace "cubeface" Same(Float, 3), "The face of a cube, 0 to 5, in the direction `(a, b, c)`.";
        CubeS "cubes" Same(Float, 3), "The component of the direction across its face.";
        CubeT "cubet" Same(Float, 3), "The component of the direction down its face.";
        CubeMajor "cubemajor" Same(Float, 3), "Twice the component of the direction towards its face.";

        UMulHigh "umulhigh" Same(Int, 2), "The high half of the unsigned product.";
        SMulHigh "smulhigh" Same(Int, 2), "The high half of the signed product.";
        UMul24 "umul24" Same(Int, 2), "The product of the low 24 bits of `a` and `b`.";
        UMad24 "umad24" Same(Int, 3), "`umul24(a, b) + c`.";
        IAdd3 "iadd3" Same(Int, 3), "`a + b + c`.";
        ShlAdd "shladd" Same(Int, 3), "`(a << b) + c`.";
        AddShl "addshl" Same(Int, 3), "`(a + b) << c`.";
        ShlOr "shlor" Same(Int, 3), "`a << b | c`.";
        AndOr "andor" Same(Int, 3), "`a & b | c`.";
        IOr3 "ior3" Same(Int, 3), "`a | b | c`.";
        IXor3 "ixor3" Same(Int, 3), "`a ^ b ^ c`.";
        XorAdd "xoradd" Same(Int, 3), "`(a ^ b) + c`.";
        IAndNot "iandnot" Same(Int, 2), "`a & ~b`.";
        IOrNot "iornot" Same(Int, 2), "`a | ~b`.";
        BitSelect "bitselect" Same(Int, 3), "The bits of `b` where `a` is set, and otherwise those of `c`.";
        BitCountAdd "bitcountadd" Same(Int, 2), "`bitcount(a) + b`.";
        UField "ufield" Same(Int, 3), "`ubfe` with `b` and `c` modulo the width, and zeros above the top.";
        SField "sfield" Same(Int, 3), "`sbfe` with `b` and `c` modulo the width, and the sign above the top.";
        FieldMask "fieldmask" Same(Int, 2), "`a` ones from bit `b`, both modulo the width.";
        UMin3 "umin3" Same(Int, 3), "The unsigned least of three.";
        UMax3 "umax3" Same(Int, 3), "The unsigned greatest of three.";
        UMed3 "umed3" Same(Int, 3), "The unsigned middle of three.";
        SMin3 "smin3" Same(Int, 3), "The signed least of three.";
        SMax3 "smax3" Same(Int, 3), "The signed greatest of three.";
        SMed3 "smed3" Same(Int, 3), "The signed middle of three.";
        UDot4 "udot4" Same(Int, 3), "`c` plus the dot product of the unsigned bytes of `a` and `b`.";
        SDot4 "sdot4" Same(Int, 3), "`c` plus the dot product of the signed bytes of `a` and `b`.";
        PackHalves "packhalves" Same(Int, 2), "The low half of `a`, with the low half of `b` above it.";
        AtMost "atmost" Same(Int, 2), "`a`, which is known not to exceed `b`.";
        AndNot "andnot" Same(Bool, 2), "`a` and not `b`.";
        OrNot "ornot" Same(Bool, 2), "`a` or not `b`.";

        IXorNot "ixornot" Same(Int, 2), "`a ^ ~b`.";
        UMul16 "umul16" Same(Int, 2), "`a` times the low 16 bits of `b`.";
        Quotient "quotient" Same(Float, 2), "`a / b`, in one instruction.";
        FZeroFor "fzero-for" Same(Float, 1), "0, which the instruction that computes `a` compares its result with.";
        IZeroFor "izero-for" Same(Int, 1), "The same for an integer.";
        PackedFor "packed-for" Same(Float, 2), "The constant `b`, as the packed immediate of an instruction that reads `a`.";
        Replicated "replicated" Signature::Copy, "`a`, a splat that the instruction computing its scalar writes itself.";
        Moved "moved" Signature::Copy, "`a`, copied by an instruction of its own.";

        Flag "flag" Test(Int, 1), "`a != 0`, as the instruction that computes `a` reports it.";
        ActiveOnly "active-only" Same(Bool, 2), "`a` in the lanes of the exec token `b`, and false in the others.";
        CompareMask "compare-mask" Same(Bool, 2), "What the vector comparison `a` writes when run in the lanes `b`.";
        SourceLane "source-lane" Same(Int, 2), "Lane `b`, less the bits `a >> 4 & 15`, with the bits `a & 15` flipped.";
        LaneMove "lane-move" Shuffle, "`a` in `source-lane(b, this lane)`, or 0 if that is not in the exec token `c`.";
        LaneOperand "lane-operand" Shuffle, "`lane-move`, made by its reader instead of an instruction of its own.";
    }
}

impl Op {
    /// Whether only the back ends use it, so that it must never reach SPIR-V.
    pub fn is_machine(self) -> bool {
        self as usize >= Self::PORTABLE.len()
    }

    /// The operation that gives the same result when the first two operands change places.
    pub fn commuted(self) -> Option<Self> {
        use Op::*;
        const MIRRORS: [(Op, Op); 8] = [
            (ULt, UGt),
            (ULe, UGe),
            (SLt, SGt),
            (SLe, SGe),
            (FLt, FGt),
            (FLe, FGe),
            (FULt, FUGt),
            (FULe, FUGe),
        ];
        match self {
            IAdd | IMul | IAnd | IOr | IXor | IEq | INe | UMin | UMax | SMin | SMax | And | Or | Xor
            | Xnor | FAdd | FMul | FEq | FNe | FUEq | FUNe | FMin | FMax | NMin | NMax | Fma | Dot
            | Distance | UMulHigh | SMulHigh | UMul24 | FMulZ => Some(self),
            _ if matches!(self.signature(), Test(_, 2)) => {
                MIRRORS.iter().find_map(|&(a, b)| (a == self).then_some(b).or((b == self).then_some(a)))
            }
            _ => None,
        }
    }

    /// Whether some operands make its behaviour undefined, so that it must not run ahead of its guard.
    pub fn can_trap(self) -> bool {
        use Op::*;
        matches!(self, UDiv | SDiv | UMod | SRem | SMod | FToU | FToS | GetLane | SetLane)
    }

    /// Whether it is safe to run on any operands, given its second if that is a constant.
    pub fn is_total(self, second: Option<&super::Number>) -> bool {
        use Op::*;
        let is_safe = |divisor: &super::Number| {
            divisor.lanes.iter().all(|&lane| lane != 0 && lane != divisor.shape.scalar.mask())
        };
        !self.can_trap() || matches!(self, UDiv | SDiv | UMod | SRem | SMod) && second.is_some_and(is_safe)
    }

    /// Whether it stands for a phi. These exist in the e-graph alone, and mean what a select does.
    pub fn is_phi(self) -> bool {
        matches!(self, Self::LoopPhi | Self::IfPhi)
    }

    /// Whether it reads its first and last operands in the lane of the wave that [`Op::SourceLane`] gives.
    pub fn crosses_lanes(self) -> bool {
        self.signature() == Shuffle
    }

    /// Whether it only moves bits, so that no float mode bears on it.
    pub fn is_move(self) -> bool {
        use Op::*;
        matches!(
            self,
            Copy | Construct
                | Extract
                | Insert
                | Swizzle
                | Splat
                | GetLane
                | SetLane
                | Transpose
                | Bitcast
                | Select
                | LoopPhi
                | IfPhi
        )
    }

    /// Whether each lane of the result depends on the same lane of each operand, or on a scalar operand.
    pub fn is_lanewise(self) -> bool {
        match self.signature() {
            Same(..) => !matches!(self, Self::Normalize | Self::Reflect | Self::FaceForward),
            Test(..) | Convert(..) | Shift | BitField(_) | Signature::Select => true,
            _ => false,
        }
    }

    /// Whether every conforming driver computes the same float, given its rounding mode.
    pub fn is_correctly_rounded(self) -> bool {
        use Op::*;
        self.is_move()
            || matches!(self.signature(), Test(..) | Convert(..))
            || matches!(
                self,
                FAdd | FSub | FMul | FNeg | FAbs | FSign | Floor | Ceil | Trunc | RoundEven | Fract
            )
            || matches!(self, FMin | FMax | FClamp | NMin | NMax | NClamp | Step | MatScale | Outer)
    }
}
