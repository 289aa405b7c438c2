//! The slowest thunks, and the kernels.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fmt::{self, Formatter};
use std::time::Duration;

use xlava::program::{Thunk, ThunkKind};

use super::{Page, Profile, Text, shorten};
use crate::summary::{bytes, time};

const SLOWEST: usize = 12;

/// Two cells: a time, and its share of `total` as a bar.
fn share(part: Duration, total: Duration) -> String {
    let percent = 100.0 * part.as_secs_f64() / total.as_secs_f64().max(f64::MIN_POSITIVE);
    format!("<td class=number>{}<td class=share style='--share:{percent:.1}%'>{percent:.1}%", time(part))
}

impl Page<'_> {
    pub(super) fn times(&self, f: &mut Formatter<'_>, profile: &Profile) -> fmt::Result {
        writeln!(f, "<h2 id=time>Time</h2>")?;
        let own: HashSet<_> = self.program.body.walk().map(|thunk| &thunk.name).collect();
        if !profile.0.keys().all(|name| own.contains(name)) {
            writeln!(f, "<p class=warning>The profile has thunks that this program lacks. It is of another program, ")?;
            writeln!(f, "or was compiled for another target or with other flags.</p>")?;
        }
        let (mut thunks, total) = (Vec::from_iter(&profile.0), profile.total());
        thunks.sort_by_key(|(_, timed)| Reverse(timed.total));
        writeln!(f, "<p>The slowest {} of {} thunks.</p>", thunks.len().min(SLOWEST), thunks.len())?;
        writeln!(f, "<table><tr><th>Thunk<th class=number>Time<th>Share<th class=number>Calls<th>Source")?;
        for (name, timed) in thunks.into_iter().take(SLOWEST) {
            let (link, share) = (self.link(name), share(timed.total, total));
            writeln!(f, "<tr><td>{link}{share}<td class=number>{}<td>{}", timed.calls, Text(&timed.source))?;
        }
        writeln!(f, "</table>")
    }

    pub(super) fn kernels(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut uses = vec![Vec::<&Thunk>::new(); self.program.kernels.len()];
        for thunk in self.program.body.walk() {
            if let ThunkKind::Kernel { kernel, .. } = thunk.kind {
                uses[kernel.index()].push(thunk);
            }
        }
        let spent = |thunks: &[&Thunk]| {
            let times = thunks.iter().filter_map(|thunk| Some(self.profile?.of(&thunk.name)?.total));
            times.fold(Duration::ZERO, Duration::saturating_add)
        };
        let mut rows: Vec<_> = self.program.kernels.iter().zip(&uses).enumerate().collect();
        rows.sort_by_cached_key(|(_, (_, uses))| Reverse(spent(uses)));
        let instructions: Vec<_> = self.graphs.iter().flat_map(|&id| self.module[id].instructions()).collect();
        let total = self.profile.map(Profile::total);

        writeln!(
            f,
            "<h2 id=kernels>Kernels</h2><p>Equal fusions share one kernel. Click a name for what it computes.</p>"
        )?;
        let timing = if total.is_some() { "<th class=number>Time<th>Share" } else { "" };
        writeln!(f, "<table><tr><th>Kernel<th>First use{timing}<th>Led by<th>Result<th class=number>Uses")?;
        writeln!(f, "<th class=number>SPIR-V<th>Plan")?;
        for (number, (kernel, uses)) in rows {
            let first = kernel.name.split('+').find_map(|name| Some(instructions[*self.named.get(name)?]));
            let (kind, shape) = first.map(|it| (self.kind(it), it.shape.to_string())).unwrap_or_default();
            let timing = total.map(|total| share(spent(uses), total)).unwrap_or_default();
            write!(f, "<tr><td>k{number}<td>{}{timing}<td>{kind}<td>{}", self.link(&kernel.name), shorten(shape, 48))?;
            write!(f, "<td class=number>{}<td class=number>{}", uses.len(), bytes(4 * kernel.spirv.len() as u64))?;
            let lines = Vec::from_iter(self.listings[number].plan.lines().map(|line| Text(line).to_string()));
            writeln!(f, "<td>{}", lines.join("<br>"))?;
        }
        writeln!(f, "</table>")
    }
}
