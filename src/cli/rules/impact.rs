//! `shaderegg rules impact`.

use crate::cli::options::Float;
use crate::cli::rule_file::RuleFile;
use crate::cli::{files, print, report};
use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use shaderegg::rules::{Rule, RuleSet};
use shaderegg::workbench::{Comparison, Impact};
use shaderegg::{Error, Optimizer, Target};
use std::fmt::Write;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Arguments {
    /// A rule file or a cost table, or a folder of them
    path: PathBuf,
    /// A folder of .spv files, or one such file
    corpus: PathBuf,
    /// Measure on this target [default: every one]
    #[arg(long, value_name = "T")]
    target: Vec<Target>,
    /// How far float results may change
    #[arg(long, value_enum, default_value_t)]
    float: Float,
    /// How many of the most helped and the most hurt shaders to name
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
}

/// One run in so many is timed without the rules even if none of them fired.
const TIMED_SHARE: usize = 8;

/// A shader, with the impact on each target that can take it.
type Measured<'p> = (&'p Path, Vec<Impact>);

pub fn run(arguments: &Arguments) -> Result<()> {
    let files = RuleFile::read_all(std::slice::from_ref(&arguments.path))?;
    let rules: Vec<Rule> =
        files.iter().flat_map(RuleFile::definitions).map(|it| Ok(it?.rule)).collect::<Result<_>>()?;
    let (mut without, mut with) = (RuleSet::built_in(), RuleSet::built_in());
    // A rule that is built in just as it stands is measured by taking it out.
    let built_in: hashbrown::HashSet<String> =
        with.iter().chain(with.selecting()).map(Rule::to_string).collect();
    rules
        .iter()
        .filter(|rule| built_in.contains(&rule.to_string()))
        .for_each(|rule| _ = without.remove(&rule.name));
    let is_built_in =
        |file: &&RuleFile| shaderegg::rules::BUILT_IN.iter().any(|(_, text)| *text == file.text);
    files.iter().filter(|file| !is_built_in(file)).try_for_each(|file| file.add_to(&mut with))?;
    let targets =
        Target::ALL.into_iter().filter(|it| arguments.target.is_empty() || arguments.target.contains(it));
    let optimizer =
        |target, rules: &RuleSet| Optimizer::new(target).float(arguments.float.into()).rules(rules.clone());
    let mut comparisons: Vec<Comparison> = targets
        .map(|target| Comparison::new(optimizer(target, &without), optimizer(target, &with)))
        .collect();
    comparisons.retain(Comparison::differs);
    ensure!(
        !comparisons.is_empty(),
        "{}: nothing in it bears on the chosen targets",
        arguments.path.display()
    );

    let corpus = &arguments.corpus;
    let shaders = if corpus.is_dir() { files::under(corpus, "spv")? } else { vec![corpus.clone()] };
    ensure!(!shaders.is_empty(), "{}: there is no .spv file in this folder", corpus.display());
    let measure = |(nth, path): (usize, &PathBuf)| -> Result<Vec<Impact>> {
        let module = files::read_module(path)?;
        let compare = |(column, comparison): (usize, &Comparison)| {
            // The time that rules cost where they do not fire is taken from a sample.
            match comparison.impact(&module, (nth + column).is_multiple_of(TIMED_SHARE)) {
                Err(Error::Unsupported(_) | Error::EntryPoint(_)) if comparison.compiles() => None,
                impact => Some(impact),
            }
        };
        let impacts = comparisons.par_iter().enumerate().filter_map(compare);
        impacts.collect::<Result<_, _>>().with_context(|| path.display().to_string())
    };
    let outcomes: Vec<_> = shaders.par_iter().with_max_len(1).enumerate().map(measure).collect();
    let names =
        shaders.iter().map(|path| path.strip_prefix(corpus).ok().filter(|_| corpus.is_dir()).unwrap_or(path));
    let measured: Vec<Measured> = names
        .zip(outcomes)
        .filter_map(|(name, outcome)| Some((name, outcome.inspect_err(report).ok()?)))
        .collect();
    if !measured.is_empty() {
        print(
            [totals(&measured, &comparisons)?, extremes(&measured, arguments.top)?, uses(&measured, &rules)?]
                .concat(),
        )?;
    }
    let failures = shaders.len() - measured.len();
    ensure!(failures == 0, "{failures} of {} modules could not be optimised", shaders.len());
    Ok(())
}

fn ratio([without, with]: [f64; 2]) -> f64 {
    if without == with { 1.0 } else { with / without }
}

fn totals(measured: &[Measured], comparisons: &[Comparison]) -> Result<String> {
    let mut text = format!("Instructions in {} shaders\n", measured.len());
    writeln!(text, "target       without        with   ratio geomean  helped  hurt")?;
    for comparison in comparisons {
        let target = comparison.target();
        let impacts = || measured.iter().flat_map(|(_, impacts)| impacts).filter(|it| it.target == target);
        let (costs, count) = (|| impacts().map(|impact| impact.costs), impacts().count());
        let kind = match comparison.compiles() {
            true => format!("in the machine code of the {count} that compile"),
            false => "estimated".into(),
        };
        let sums @ [without, with] = [0, 1].map(|side| costs().map(|costs| costs[side]).sum::<f64>());
        let (helped, hurt) = (costs().filter(|[a, b]| b < a).count(), costs().filter(|[a, b]| b > a).count());
        // The largest shaders swamp the totals, so each also gets an equal say.
        let logarithms = costs().map(|costs| ratio(costs).ln()).filter(|logarithm| logarithm.is_finite());
        let (ratio, mean) = (ratio(sums), (logarithms.sum::<f64>() / count.max(1) as f64).exp());
        writeln!(
            text,
            "{target:<8} {without:>11.1} {with:>11.1} {ratio:>7.4} {mean:>7.4} {helped:>7} {hurt:>5}  {kind}"
        )?;
    }
    Ok(text)
}

/// The shaders that changed most, each on the target where it did.
fn extremes(measured: &[Measured], top: usize) -> Result<String> {
    let mut text = String::new();
    for (title, sign) in [("helped", -1.0), ("hurt", 1.0)] {
        let change = |impact: &Impact| sign * (ratio(impact.costs) - 1.0);
        let most = measured.iter().filter_map(|(path, impacts)| {
            let impact = impacts.iter().rev().max_by(|a, b| change(a).total_cmp(&change(b)))?;
            (change(impact) > 0.0).then_some((path, impact))
        });
        let mut most: Vec<_> = most.collect();
        most.sort_by(|a, b| change(b.1).total_cmp(&change(a.1)));
        if top.min(most.len()) > 0 {
            writeln!(text, "\nMost {title}")?;
        }
        for (path, &Impact { target, costs: costs @ [without, with], .. }) in most.into_iter().take(top) {
            writeln!(
                text,
                "{target:<8} {without:>11.1} {with:>11.1} {:>7.4}  {}",
                ratio(costs),
                path.display()
            )?;
        }
    }
    Ok(text)
}

fn uses(measured: &[Measured], rules: &[Rule]) -> Result<String> {
    let (mut text, impacts) = (String::new(), || measured.iter().flat_map(|(_, impacts)| impacts));
    if !rules.is_empty() {
        writeln!(text, "\n{:>8} {:>8} {:>8}  rule, summed over the targets", "fired", "chosen", "shaders")?;
    }
    for Rule { name, .. } in rules {
        let uses = impacts().filter_map(|impact| impact.uses.get(name));
        let (fired, chosen) =
            uses.fold((0, 0), |(fired, chosen), uses| (fired + uses.fired, chosen + uses.chosen));
        let is_shaped = |impact: &Impact| impact.uses.get(name).is_some_and(|uses| uses.chosen > 0);
        let shaders = measured.iter().filter(|(_, impacts)| impacts.iter().any(is_shaped)).count();
        writeln!(text, "{fired:>8} {chosen:>8} {shaders:>8}  {name}")?;
    }
    let times @ [without, with] = [0, 1].map(|side| {
        impacts().filter_map(|it| it.times).map(|times| times[side].as_secs_f64() * 1e3).sum::<f64>()
    });
    writeln!(
        text,
        "\nOptimising took {without:.0} ms without and {with:.0} ms with ({:+.1}%), in {} of {} runs",
        (ratio(times) - 1.0) * 100.0,
        impacts().filter(|impact| impact.times.is_some()).count(),
        impacts().count()
    )?;
    Ok(text)
}
