//! `xlava compile --emit html`: one page that needs no other file and runs no script.
//!
//! Whatever comes from the program or the profile reaches the page through [`Text`].

mod graph;
mod memory;
mod profile;
mod tables;

use std::collections::HashMap;
use std::fmt::{self, Display, Formatter, Write};

pub(crate) use profile::Profile;
use xlava::buffers::Plan;
use xlava::compiler::KernelListing;
use xlava::hlo::{ComputationId, FusionKind, Instruction, Op};
use xlava::program::{AllocationKind, Thunk, ThunkKind};
use xlava::{Module, Program};

use crate::summary::{bytes, count, time};

/// Longer lines of HLO are constants.
const LINE_LIMIT: usize = 400;

/// Displays as text, in an element or in an attribute.
struct Text<T>(T);

impl<T: Display> Display for Text<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.to_string().chars().try_for_each(|letter| match letter {
            '<' | '>' | '&' | '"' | '\'' => write!(f, "&#{};", u32::from(letter)),
            _ => f.write_char(letter),
        })
    }
}

fn shorten(text: impl Display, limit: usize) -> Text<String> {
    let text = text.to_string();
    Text(if text.chars().nth(limit).is_some() { text.chars().take(limit - 1).chain(['…']).collect() } else { text })
}

pub(crate) struct Page<'a> {
    module: &'a Module,
    plan: &'a Plan<'a>,
    program: &'a Program,
    listings: &'a [KernelListing],
    profile: Option<&'a Profile>,
    /// The computations that are run step by step: the entry, loops and branches.
    graphs: Vec<ComputationId>,
    /// A number for each of their instructions, by its address.
    numbers: HashMap<*const Instruction, usize>,
    /// The number of an instruction with each name.
    named: HashMap<&'a str, usize>,
    /// By the name of each fusion. Small ones share a dispatch, whose name joins theirs with `+`.
    dispatches: HashMap<&'a str, &'a Thunk>,
}

impl<'a> Page<'a> {
    pub(crate) fn new(
        module: &'a Module,
        plan: &'a Plan,
        program: &'a Program,
        listings: &'a [KernelListing],
        profile: Option<&'a Profile>,
    ) -> Self {
        let (mut graphs, mut numbers, mut named) = (vec![module.entry_id()], HashMap::new(), HashMap::new());
        let (mut is_listed, mut next) = (vec![false; module.computations().len()], 0);
        while let Some(&computation) = graphs.get(next) {
            next += 1;
            for instruction in module[computation].instructions() {
                named.insert(instruction.name.as_str(), numbers.len());
                numbers.insert(std::ptr::from_ref(instruction), numbers.len());
                if matches!(instruction.op, Op::While { .. } | Op::Conditional { .. }) {
                    let called = instruction.op.called().into_iter();
                    graphs.extend(called.filter(|id| !std::mem::replace(&mut is_listed[id.index()], true)));
                }
            }
        }
        let dispatches = program.body.walk().filter(|thunk| matches!(thunk.kind, ThunkKind::Kernel { .. }));
        let dispatches = dispatches.flat_map(|thunk| thunk.name.split('+').map(move |name| (name, thunk))).collect();
        Self { module, plan, program, listings, profile, graphs, numbers, named, dispatches }
    }

    fn number(&self, instruction: &Instruction) -> usize {
        self.numbers.get(&std::ptr::from_ref(instruction)).copied().unwrap_or_default()
    }

    /// A name, linked to its details if it has any.
    fn link(&self, name: &str) -> String {
        let link = |name| match self.named.get(name) {
            Some(number) => format!("<a href='#n{number}'>{}</a>", Text(name)),
            None => Text(name).to_string(),
        };
        Vec::from_iter(name.split('+').map(link)).join(" + ")
    }

    /// The time of an instruction's thunk.
    fn timed(&self, name: &str) -> Option<&profile::Timed> {
        self.profile?.of(self.dispatches.get(name).map_or(name, |thunk| &thunk.name))
    }

    /// An instruction's op or, for a fusion, the op that leads it.
    fn kind(&self, instruction: &Instruction) -> &'static str {
        const LEADERS: [&str; 7] =
            ["convolution", "dot", "sort", "scatter", "reduce-window", "reduce", "dynamic-update-slice"];
        let Op::Fusion(fusion) = &instruction.op else { return instruction.op.name() };
        if fusion.kind == FusionKind::Custom {
            return "attention";
        }
        let fused = self.module[fusion.computation].instructions();
        LEADERS.into_iter().find(|&name| fused.iter().any(|it| it.op.name() == name)).unwrap_or("elementwise")
    }

    fn summary(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let program = self.program;
        let total = |is_counted: fn(&AllocationKind) -> bool| {
            bytes(program.allocations.iter().filter(|it| is_counted(&it.kind)).map(|it| it.size).sum())
        };
        let arguments = program.signature.parameters.iter().map(|it| it.shape.byte_size() as u64).sum();
        let dispatches = program.body.walk().filter(|thunk| matches!(thunk.kind, ThunkKind::Kernel { .. })).count();
        let figures = [
            ("Kernels", program.kernels.len().to_string()),
            ("Dispatches", dispatches.to_string()),
            ("Arguments", bytes(arguments)),
            ("Results", total(|kind| matches!(kind, AllocationKind::Result { .. }))),
            ("Constants", total(|kind| matches!(kind, AllocationKind::Constant(_)))),
            ("Temporaries", bytes(program.temporary_bytes())),
        ];
        let measured = self.profile.map(|profile| ("Device time", time(profile.total())));
        writeln!(
            f,
            "<h1>{}</h1><p>Compiled for {}.</p><dl class=figures>",
            Text(&program.name),
            Text(&program.target)
        )?;
        for (name, figure) in figures.into_iter().chain(measured) {
            writeln!(f, "<div><dt>{name}<dd>{figure}</div>")?;
        }
        writeln!(f, "</dl>")
    }

    /// One panel for each instruction, which shows while it is the target of the address.
    fn details(&self, f: &mut Formatter<'_>) -> fmt::Result {
        // The printer writes the computations in this order, a line for each instruction, with blank lines between.
        let printed = format!("{:#}", self.module);
        let order = self.module.post_order_from(self.module.ids());
        let blocks: HashMap<_, _> = order.into_iter().zip(printed.split("\n\n").skip(1)).collect();
        let lines = |id| blocks.get(&id).map_or("", |block| block).lines().filter_map(|line| line.strip_prefix("  "));
        for &id in &self.graphs {
            let computation = &self.module[id];
            for (instruction, line) in computation.instructions().iter().zip(lines(id)) {
                let (name, number) = (instruction.name.as_str(), self.number(instruction));
                write!(f, "<aside id=n{number}><a class=close href='#-'>Close</a><h3>{}</h3><dl>", Text(name))?;
                write!(f, "<dt>Shape<dd>{}", shorten(&instruction.shape, LINE_LIMIT))?;
                if let Some(op_name) = &instruction.metadata.op_name {
                    write!(f, "<dt>Source<dd>{}", Text(op_name))?;
                }
                if let (Some(file), Some(line)) = (&instruction.metadata.source_file, instruction.metadata.source_line)
                {
                    write!(f, "<dt>Line<dd>{}:{line}", Text(file))?;
                }
                if !instruction.operands.is_empty() {
                    let links: Vec<_> =
                        instruction.operands.iter().map(|&it| self.link(&computation[it].name)).collect();
                    write!(f, "<dt>Operands<dd>{}", links.join(", "))?;
                }
                if let Some(Thunk { kind: ThunkKind::Kernel { kernel, workgroups: [x, y, z], .. }, .. }) =
                    self.dispatches.get(name)
                {
                    write!(f, "<dt>Kernel<dd>k{}, in {x} × {y} × {z} workgroups", kernel.0)?;
                }
                if let Some(timed) = self.timed(name) {
                    write!(f, "<dt>Time<dd>{} in {}", time(timed.total), count(timed.calls, "call"))?;
                }
                write!(f, "</dl><pre>{}</pre>", shorten(line, LINE_LIMIT))?;
                if let Op::Fusion(fusion) = &instruction.op {
                    write!(f, "<h4>Fused</h4><pre>")?;
                    lines(fusion.computation).try_for_each(|line| writeln!(f, "{}", shorten(line, LINE_LIMIT)))?;
                    write!(f, "</pre>")?;
                }
                writeln!(f, "</aside>")?;
            }
        }
        Ok(())
    }
}

impl Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "<!doctype html><html lang=en><meta charset=utf-8>")?;
        writeln!(
            f,
            "<meta http-equiv=content-security-policy content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        )?;
        writeln!(
            f,
            "<meta name=viewport content='width=device-width'><title>{} · xlava</title>",
            Text(&self.program.name)
        )?;
        writeln!(f, "<style>\n{}</style><nav>", include_str!("html/page.css"))?;
        if self.profile.is_some() {
            writeln!(f, "<a href=#time>Time</a>")?;
        }
        writeln!(f, "<a href=#kernels>Kernels</a> <a href=#memory>Memory</a> <a href=#graph>Graph</a></nav><main>")?;
        self.summary(f)?;
        self.profile.map_or(Ok(()), |profile| self.times(f, profile))?;
        self.kernels(f)?;
        self.memory(f)?;
        self.graphs(f)?;
        writeln!(f, "</main>")?;
        self.details(f)
    }
}
