//! The page itself. It fetches nothing, and needs its script only to sort and filter.

use super::{Listing, Native, Shader, Side};
use crate::cli::batch::count_of_modules;
use crate::cli::opt::NO_COST;
use indicatif::DecimalBytes;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use shaderegg::Target;

const SIDES: [&str; 2] = ["before", "after"];
/// A chart of pressure has at most this many columns.
const PRESSURE_COLUMNS: usize = 160;

impl Shader {
    fn cost(&self, target: Target) -> Option<[f64; 2]> {
        self.stats.costs.get(&target).map(|costs| [costs.before, costs.after])
    }

    fn peaks(&self) -> [u32; 2] {
        self.sides.each_ref().map(|side| side.pressure.iter().copied().max().unwrap_or(0))
    }
}

pub fn has_costs(shaders: &[Shader]) -> bool {
    shaders.iter().any(|shader| !shader.stats.costs.is_empty())
}

pub fn total(shaders: &[Shader], target: Target) -> [f64; 2] {
    [0, 1].map(|side| {
        shaders.iter().filter_map(|shader| shader.cost(target)).fold(0.0, |sum, costs| sum + costs[side])
    })
}

/// The geometric mean of the ratios, as a pair of costs. The largest shaders swamp a total, but not this.
pub fn typical(shaders: &[Shader], target: Target) -> [f64; 2] {
    let costs = shaders.iter().filter_map(|shader| shader.cost(target)).filter(|costs| !costs.contains(&0.0));
    let logarithms: Vec<f64> = costs.map(|[before, after]| (after / before).ln()).collect();
    [1.0, (logarithms.iter().sum::<f64>() / logarithms.len().max(1) as f64).exp()]
}

fn percent([before, after]: [f64; 2]) -> f64 {
    if before > 0.0 { (1e3 * (after / before - 1.0)).round() / 10.0 + 0.0 } else { 0.0 }
}

pub fn change(costs: [f64; 2]) -> String {
    if percent(costs) == 0.0 { "0%".to_owned() } else { format!("{:+.1}%", percent(costs)) }
}

fn verdict(costs: [f64; 2]) -> &'static str {
    match percent(costs) {
        ..0.0 => "better",
        0.0 => "same",
        _ => "worse",
    }
}

pub fn page(subject: &str, target: Target, shaders: &[Shader], errors: &[String]) -> String {
    let [before, after] =
        [0, 1].map(|side| shaders.iter().map(|it| it.sides[side].bytes as u64).sum::<u64>());
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "shaderegg: " (subject) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { (subject) }
                p {
                    (count_of_modules(shaders.len())) ", optimised for " code { (target) } " by shaderegg "
                    (env!("CARGO_PKG_VERSION")) ": " (DecimalBytes(before)) " in, " (DecimalBytes(after)) " out."
                }
                @if !errors.is_empty() {
                    ul.errors { @for error in errors { li { (error) } } }
                }
                h2 { "Estimated cost" }
                p.note {
                    "A cost estimates the machine instructions that a driver would run, with each loop taken to run "
                    "four times. “Before” has had calls inlined and variables promoted, as every driver does. "
                    "A driver would find some of the other savings too."
                }
                @if has_costs(shaders) { (chart(shaders)) } @else { p { "No module has an estimated cost." } }
                h2 { "Shaders" }
                (table(shaders))
                h2 { "Code" }
                @for (at, shader) in shaders.iter().enumerate() { (details(at, shader, shaders.len() == 1)) }
                script { (PreEscaped(include_str!("page.js"))) }
            }
        }
    };
    page.into_string()
}

/// A pair of bars for each target.
fn chart(shaders: &[Shader]) -> Markup {
    let totals = Target::ALL.map(|target| (target, total(shaders, target)));
    let scale = 520.0 / totals.iter().flat_map(|(_, costs)| *costs).fold(1.0, f64::max);
    html! {
        svg.chart viewBox={ "0 0 960 " (56 * totals.len()) } role="img" aria-label="Total cost on each target" {
            @for (row, &(target, costs)) in totals.iter().enumerate() {
                text.label x="0" y=(56 * row + 26) { (target) }
                @for (side, cost) in costs.into_iter().enumerate() {
                    @let (y, width) = (56 * row + 21 * side, (cost * scale).round());
                    rect class=(SIDES[side]) x="80" y=(y) width=(width) height="19" {}
                    text x=(width + 88.0) y=(y + 14) {
                        (format!("{cost:.0} {}", SIDES[side]))
                        @if side == 1 { tspan dx="8" class=(verdict(costs)) { (change(costs)) } }
                        @if side == 1 && shaders.len() > 1 {
                            tspan.same dx="8" { "(geometric mean " (change(typical(shaders, target))) ")" }
                        }
                    }
                }
            }
        }
    }
}

fn table(shaders: &[Shader]) -> Markup {
    let number = |value: f64| html! { td data-value=(value) { (format!("{value:.0}")) } };
    let dashes = |count: usize| html! { @for _ in 0..count { td.same data-value="0" { "–" } } };
    html! {
        input #filter type="search" placeholder="Filter by name" aria-label="Filter by name";
        div.scroll { table {
            thead {
                tr {
                    td {}
                    @for target in Target::ALL { th.group colspan="3" { (target) } }
                    th.group colspan="2" { "live values" }
                    th.group colspan="2" { "bytes" }
                }
                tr #columns {
                    th { button { "shader" } }
                    @for _ in Target::ALL { @for name in ["before", "after", "change"] { th { button { (name) } } } }
                    @for name in SIDES.repeat(2) { th { button { (name) } } }
                }
            }
            tbody { @for (at, shader) in shaders.iter().enumerate() {
                tr {
                    th { a href={ "#shader-" (at) } { (shader.name) } @if shader.stats.unchanged.is_some() { " (unchanged)" } }
                    @for costs in Target::ALL.map(|target| shader.cost(target)) {
                        @if let Some(costs) = costs {
                            (number(costs[0])) (number(costs[1]))
                            td class=(verdict(costs)) data-value=(percent(costs)) { (change(costs)) }
                        } @else { (dashes(3)) }
                    }
                    @if shader.stats.unchanged.is_some() { (dashes(2)) }
                    @else { @for peak in shader.peaks() { (number(peak.into())) } }
                    @for side in &shader.sides { (number(side.bytes as f64)) }
                }
            } }
        } }
    }
}

fn details(at: usize, shader: &Shader, is_open: bool) -> Markup {
    let (costs, peaks) = (shader.cost(shader.stats.target), shader.peaks());
    let mut applied: Vec<_> = shader.stats.applied.iter().collect();
    applied.sort_by_key(|&(_, &times)| std::cmp::Reverse(times));
    html! {
        details.shader id={ "shader-" (at) } open[is_open] {
            summary { (shader.name) " " span class=(costs.map_or("same", verdict)) { (costs.map_or("–".to_owned(), change)) } }
            @if let Some(reason) = &shader.stats.unchanged {
                p { "Left unchanged, because " (reason) "." }
            } @else {
                @if costs.is_none() { p { "For this module " (NO_COST) "." } }
                h3 { "Rules and passes used" }
                ul.figures { @for (name, times) in applied { li { code { (name) } " ×" (times) } } }
                div.sides { @for (at, side) in shader.sides.iter().enumerate() {
                    section {
                        h3 { (["Before", "After"][at]) }
                        p.note { "Register pressure along the code: at most " (peaks[at]) " live scalar values, apart from uniform ones" }
                        (pressure(side, SIDES[at], peaks[0].max(peaks[1])))
                        (listing(&side.code))
                    }
                } }
                h3 { "Assembly" }
                @for (at, native) in shader.native.iter().enumerate() { (assembly(native, at == 0)) }
            }
        }
    }
}

fn pressure(side: &Side, class: &str, top: u32) -> Markup {
    let columns = side.pressure.chunks(side.pressure.len().div_ceil(PRESSURE_COLUMNS).max(1));
    let size = format!("0 0 {} {}", columns.len().max(1), top.max(1));
    let steps: String =
        columns.map(|column| format!("V{}h1", top - column.iter().max().unwrap_or(&0))).collect();
    html! {
        svg.pressure viewBox=(size) preserveAspectRatio="none" role="img" aria-label="Register pressure" {
            path class=(class) d={ "M0 " (top) (steps) "V" (top) "z" } {}
        }
    }
}

fn assembly(native: &Native, is_open: bool) -> Markup {
    html! {
        details open[is_open] {
            summary { (native.title) }
            @match &native.code {
                Ok((figures, code)) => {
                    ul.figures { @for (name, figure) in figures { li { (name) " " b { (figure) } } } }
                    (listing(code))
                }
                Err(reason) => p.note { "No assembly: " (reason) "." },
            }
        }
    }
}

fn listing(listing: &Listing) -> Markup {
    html! {
        pre tabindex="0" { (listing.text) }
        @if listing.omitted_lines > 0 {
            p.note { (listing.omitted_lines) " more lines are left out. A report on fewer files has room for more." }
        }
    }
}
