//! z3 as a child process. Each thread keeps one running, and resets it between goals.

use super::Script;
use crate::ir::{Class, Scalar};
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};
use symbolic_expressions::Sexp;

const END: &str = "end-of-answer";

/// Why the solver gave no answer.
#[derive(Debug, thiserror::Error)]
pub enum SolverError {
    /// The command could not be started.
    #[error(
        "cannot run `{0}` ({1}): proving needs z3 4.8 or later, as from `apt install z3`, or --solver PATH"
    )]
    Missing(String, io::Error),
    /// It ended, or said something that z3 would not.
    #[error("the solver `{0}` failed: {1}")]
    Failed(String, String),
}

pub enum Answer {
    Impossible,
    /// The value of each variable of the script.
    Model(Vec<Sexp>),
    /// The budget ran out, as it would on any machine.
    Unknown,
    /// The clock stopped it first, so another machine may answer otherwise.
    TimedOut,
}

/// An SMT solver, which can serve many threads.
pub struct Solver {
    command: OsString,
    budget: u32,
    timeout: Duration,
    idle: Mutex<Vec<Process>>,
}

struct Process {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Process {
    fn ask(&mut self, commands: &str) -> io::Result<String> {
        let input = self.child.stdin.as_mut().expect("piped");
        input.write_all(format!("{commands}(echo \"{END}\")\n").as_bytes())?;
        let mut answer = String::new();
        for line in (&mut self.output).lines() {
            match line?.trim().trim_matches('"') {
                END => return Ok(answer),
                line => answer.extend([line, " "]),
            }
        }
        Err(io::Error::other("it ended without an answer"))
    }
}

impl Solver {
    /// The default limit on one goal, in z3's own count of resources.
    pub const BUDGET: u32 = 16_000_000;

    /// The default limit on one goal's time. It is there because some of z3's loops count no resources.
    pub const TIMEOUT: Duration = Duration::from_secs(300);

    /// Starts `command`, which must take z3's options and tactics.
    pub fn new(command: impl Into<OsString>, budget: u32) -> Result<Self, SolverError> {
        let mut solver =
            Self { command: command.into(), budget, timeout: Self::TIMEOUT, idle: Mutex::default() };
        solver.idle = Mutex::new(vec![solver.start()?]);
        Ok(solver)
    }

    /// Changes the limit on one goal's time. A verdict that it bears on says so.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.timeout
    }

    pub(crate) fn budget(&self) -> u32 {
        self.budget
    }

    fn start(&self) -> Result<Process, SolverError> {
        let started =
            Command::new(&self.command).arg("-in").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child =
            started.map_err(|error| SolverError::Missing(self.command.display().to_string(), error))?;
        Ok(Process { output: BufReader::new(child.stdout.take().expect("piped")), child })
    }

    pub(crate) fn solve(&self, script: &Script) -> Result<Answer, SolverError> {
        let idle = self.idle.lock().expect("no holder panics").pop();
        let mut process = idle.map_or_else(|| self.start(), Ok)?;
        let answer = self.converse(&mut process, script);
        let answer = answer
            .map_err(|error| SolverError::Failed(self.command.display().to_string(), error.to_string()))?;
        self.idle.lock().expect("no holder panics").push(process);
        Ok(answer)
    }

    fn converse(&self, process: &mut Process, script: &Script) -> io::Result<Answer> {
        let mut failure = Answer::Unknown;
        for tactic in script.tactics {
            // A complaint about the goal must not pass for one about the budget, so the two are sent apart.
            let complaint = process
                .ask(&format!("(reset)\n(set-option :rlimit 0)\n(set-option :timeout 0)\n{}", script.text))?;
            if !complaint.is_empty() {
                return Err(io::Error::other(complaint));
            }
            let (start, milliseconds) = (Instant::now(), self.timeout.as_millis().clamp(1, i32::MAX as u128));
            let limits =
                format!("(set-option :timeout {milliseconds})\n(set-option :rlimit {})", self.budget);
            match process.ask(&format!("{limits}\n(check-sat-using {tactic})\n"))?.trim() {
                "unsat" => return Ok(Answer::Impossible),
                "sat" if script.variables.is_empty() => return Ok(Answer::Model(Vec::new())),
                "sat" => {
                    let names: String =
                        script.variables.iter().map(|(name, ..)| format!(" {name}")).collect();
                    let options = "(set-option :pp.decimal true)\n(set-option :pp.decimal_precision 20)";
                    let values = process.ask(&format!("{options}\n(get-value ({names}))\n"))?;
                    let pairs =
                        symbolic_expressions::parser::parse_str(&values).and_then(|mut all| all.take_list());
                    let values = pairs.map_err(|_| io::Error::other(values))?.into_iter();
                    return Ok(Answer::Model(
                        values.filter_map(|mut pair| pair.take_list().ok()?.pop()).collect(),
                    ));
                }
                // z3 gives the same reason for either limit.
                _ if start.elapsed() >= self.timeout => failure = Answer::TimedOut,
                _ => {}
            }
        }
        Ok(failure)
    }
}

impl Answer {
    /// The lane that a value in a model stands for.
    pub fn lane(value: &Sexp, scalar: Scalar) -> Option<u64> {
        match value {
            Sexp::List(negation) => Some(Self::lane(negation.get(1)?, scalar)? ^ scalar.sign_bit()),
            Sexp::String(text) => match (text.strip_prefix("#x"), scalar.class) {
                (Some(digits), _) => u64::from_str_radix(digits, 16).ok(),
                (None, Class::Float) => Some(scalar.nearest(text.trim_end_matches('?').parse().ok()?)),
                (None, _) => text.parse::<bool>().ok().map(u64::from),
            },
            Sexp::Empty => None,
        }
    }
}
