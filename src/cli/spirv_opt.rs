//! Takes spirv-opt's command lines.

use super::{Arguments, Command};
use anyhow::{Result, ensure};
use clap::error::ErrorKind;
use clap::{Parser, Subcommand};
use std::ffi::OsString;

/// Each environment, and the last version of SPIR-V 1.x that it takes.
const ENVIRONMENTS: [(&str, u8); 18] = [
    ("vulkan1.0", 0),
    ("vulkan1.1", 3),
    ("vulkan1.1spv1.4", 4),
    ("vulkan1.2", 5),
    ("vulkan1.3", 6),
    ("vulkan1.4", 6),
    ("spv1.0", 0),
    ("spv1.1", 1),
    ("spv1.2", 2),
    ("spv1.3", 3),
    ("spv1.4", 4),
    ("spv1.5", 5),
    ("spv1.6", 6),
    ("opengl4.0", 0),
    ("opengl4.1", 0),
    ("opengl4.2", 0),
    ("opengl4.3", 0),
    ("opengl4.5", 0),
];

/// What to do about each of spirv-opt's other flags.
const ADVICE: [(&str, &str); 12] = [
    (
        "use -O or -Os, which run every pass that pays; --disable NAME switches one off",
        "-Oconfig --ccp --cfg-cleanup --code-sink --combine-access-chains --convert-local-access-chains \
         --copy-propagate-arrays --eliminate-dead-branches --eliminate-dead-code-aggressive --eliminate-dead-const \
         --eliminate-dead-functions --eliminate-dead-inserts --eliminate-insert-extract \
         --eliminate-local-multi-store --eliminate-local-single-block --eliminate-local-single-store \
         --flatten-decorations --if-conversion --inline-entry-points-exhaustive --inline-entry-points-opaque \
         --local-redundancy-elimination --loop-fission --loop-fusion --loop-invariant-code-motion --loop-peeling \
         --loop-peeling-threshold --loop-unroll --loop-unroll-partial --loop-unswitch --merge-blocks --merge-return \
         --private-to-local --reduce-load-size --redundancy-elimination --remove-duplicates --scalar-replacement \
         --simplify-instructions --ssa-rewrite --strength-reduction --unify-const --vector-dce --wrap-opkill",
    ),
    ("use -O, with --remove-unused-bindings if bindings should go too", "--eliminate-dead-variables"),
    (
        "use --spec-const ID=VALUE, which freezes a constant and folds what follows from it",
        "--freeze-spec-const --fold-spec-const-op-composite --set-spec-const-default-value",
    ),
    ("use --print-after all", "--print-all"),
    ("use --trace", "--time-report"),
    (
        "leave it out, and use spirv-val on the output if shaderegg's own check is not enough",
        "--validate-after-all",
    ),
    ("leave it out: the limit is always 4,194,303", "--max-id-bound"),
    (
        "use spirv-opt --legalize-hlsl first, or let the compiler legalise, as it does by default",
        "--legalize-hlsl --before-hlsl-legalization --relax-logical-pointer --relax-struct-store \
         --legalize-multidim-array --fix-func-call-param --fix-storage-class --interpolate-fixup",
    ),
    (
        "use --strip-debug for debug information; for the rest, run spirv-opt with this flag on the output",
        "--strip-nonsemantic --strip-reflect",
    ),
    (
        "locations and block members are always kept, so use spirv-opt with this flag on the output; \
         --remove-unused-bindings removes bindings",
        "--eliminate-dead-input-components --eliminate-dead-members --remove-unused-interface-variables",
    ),
    (
        "use spirv-opt with this flag first, so that the code that it changes is optimised",
        "--amd-ext-to-khr --convert-relaxed-to-half --convert-to-sampled-image --descriptor-array-scalar-replacement \
         --descriptor-composite-scalar-replacement --descriptor-scalar-replacement --graphics-robust-access \
         --modify-maximal-reconvergence --relax-float-ops --replace-desc-array-access-using-var-index \
         --replace-invalid-opcode --resolve-binding-conflicts --split-combined-image-sampler \
         --spread-volatile-semantics --struct-packing --switch-descriptorset --upgrade-memory-model",
    ),
    (
        "use spirv-opt with this flag on the output",
        "--canonicalize-ids --trim-capabilities --workaround-1209",
    ),
];

/// What to do about a flag that [`ADVICE`] lacks.
const GENERAL_ADVICE: &str = "use -O or -Os, which run every pass that pays, and spirv-opt itself for anything else; \
                              `shaderegg opt --help` lists the options";

#[derive(clap::Args)]
#[command(next_help_heading = "As in spirv-opt")]
pub struct Flags {
    /// Aim for the fastest code, which is the default
    #[arg(short = 'O', overrides_with_all = ["fastest", "smallest"])]
    fastest: bool,
    /// Aim for the fewest bytes; also spelled -Os
    #[arg(long, overrides_with_all = ["fastest", "smallest"])]
    pub smallest: bool,
    /// Refuse a module whose version is too new for this environment, such as vulkan1.3 or spv1.5
    #[arg(long, value_name = "ENV", hide_possible_values = true, overrides_with = "target_env",
          value_parser = ENVIRONMENTS.map(|(name, _)| name))]
    target_env: Option<String>,
    /// Remove names, source text, lines and debug information
    #[arg(long, overrides_with = "strip_debug")]
    pub strip_debug: bool,
    /// Keep unused bindings, which is the default; it cancels --remove-unused-bindings
    #[arg(long, overrides_with = "preserve_bindings")]
    pub preserve_bindings: bool,
    /// Do not check the version against --target-env
    #[arg(long, overrides_with = "skip_validation")]
    skip_validation: bool,
    /// Always in force, as are --preserve-spec-constants and --compact-ids
    #[arg(long, action = clap::ArgAction::Count, aliases = ["preserve-spec-constants", "compact-ids"])]
    preserve_interface: u8,
    /// Always in force, since any layout is kept as it is; the other block-layout flags are taken too
    #[arg(long, action = clap::ArgAction::Count, aliases = [
        "relax-block-layout", "scalar-block-layout", "workgroup-scalar-block-layout", "uniform-buffer-standard-layout",
    ])]
    skip_block_layout: u8,
}

impl Flags {
    pub fn check_version(&self, minor: u8) -> Result<()> {
        let chosen = ENVIRONMENTS.iter().find(|(name, _)| Some(*name) == self.target_env.as_deref());
        if let Some((name, last)) = chosen.filter(|_| !self.skip_validation) {
            ensure!(minor <= *last, "it is SPIR-V 1.{minor}, and {name} takes nothing after 1.{last}");
        }
        Ok(())
    }
}

/// Reads a command line that may be spirv-opt's. The error for a flag of its own says what to use instead.
pub(super) fn parse(mut words: Vec<OsString>) -> Result<Arguments, clap::Error> {
    let Some(at) = words.iter().skip(1).position(|word| word != "--trace").map(|at| at + 1) else {
        return Arguments::try_parse_from(words);
    };
    let first = words[at].to_string_lossy().into_owned();
    let has_level = words.iter().any(|word| word == "-O" || word == "-Os");
    // No subcommand looks like an option or a file.
    let is_bare = !matches!(&*first, "-h" | "--help" | "-V" | "--version")
        && (first.starts_with('-')
            || first.contains(['.', '/', '\\'])
            || has_level && !Command::has_subcommand(&first));
    if is_bare {
        words.insert(at, "opt".into());
    } else if first != "opt" && first != "report" {
        return Arguments::try_parse_from(words);
    }
    let refusal = |message: String| clap::Error::raw(ErrorKind::UnknownArgument, message + "\n");
    for word in words[at..].iter_mut().take_while(|word| *word != "--") {
        let Some(flag) = word.to_str().and_then(|word| word.split('=').next()) else { continue };
        if let Some((advice, _)) =
            ADVICE.iter().find(|(_, flags)| flags.split(' ').any(|known| known == flag))
        {
            return Err(refusal(format!("shaderegg does not take spirv-opt's {flag}: {advice}")));
        } else if word == "-Os" {
            *word = "--smallest".into();
        }
    }
    // clap's own tip would offer a flag of ours that only looks alike.
    Arguments::try_parse_from(&words).map_err(|error| {
        let mut flags = words[at..].iter().filter_map(|word| word.to_str()).take_while(|&word| word != "--");
        let is_unknown = |flag: &&str| {
            Arguments::try_parse_from(["shaderegg", "opt", *flag])
                .is_err_and(|it| it.kind() == ErrorKind::UnknownArgument)
        };
        match flags.find(is_unknown) {
            Some(flag) if is_bare && error.kind() == ErrorKind::UnknownArgument => {
                refusal(format!("shaderegg does not take {flag}: {GENERAL_ADVICE}"))
            }
            _ => error,
        }
    })
}
