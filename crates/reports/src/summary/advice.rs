//! What to change.

use gpureel_analysis::model::Location;
use gpureel_analysis::{Advice, Inefficiency, Occurrences, Summary};

use super::name_in_words;
use crate::page::Page;
use crate::units::{counted, duration, share};

/// Some work and its place, to stand in a sentence: `fill at train.py:7 in main`, or `fill in forward`.
pub fn work_in_words(page: &Page, location: &Location) -> String {
    if location.name.is_none() {
        return "work whose call is not in the file".into();
    }
    let name = page.location(&Location { name: location.name.clone(), ..Location::default() });
    if location.to_string().is_empty() {
        return name;
    }
    let place = page.location(&Location { name: None, ..location.clone() });
    if location.file.is_some() { format!("{name} at {place}") } else { format!("{name} {place}") }
}

/// What the host was in during a gap, to follow that gap's place. It is empty if that is not known.
pub fn host_meanwhile(during: Option<&str>) -> String {
    during.map(|during| format!(", with the host in {}", name_in_words(during))).unwrap_or_default()
}

fn cost(summary: &Summary, advice: &Advice) -> String {
    let part = share(advice.time_ns, advice.of_ns);
    match (advice.step_ns, &summary.steps) {
        (Some(step_ns), _) => {
            let best =
                advice.best_step_ns.map(|best| format!("; at best a step would take {}", duration(best)));
            format!("{} a step ({part}){}", duration(step_ns), best.unwrap_or_default())
        }
        (None, Some(_)) => format!("{} ({part} of the steady state)", duration(advice.time_ns)),
        (None, None) if summary.by_device.len() > 1 => {
            format!("{} ({part} of the GPUs' spans)", duration(advice.time_ns))
        }
        (None, None) => format!("{} ({part} of the span)", duration(advice.time_ns)),
    }
}

/// The findings that are listed. What is lost outside the steps is told with the start-up, if that is told.
pub fn listed(summary: &Summary) -> impl Iterator<Item = &Advice> {
    summary
        .advice
        .iter()
        .filter(|advice| advice.fault != Inefficiency::OutsideSteps || summary.steps.is_none())
}

/// Writes so many findings, each with so many of its places.
pub fn write(page: &mut Page, summary: &Summary, findings: usize, places: usize) {
    if listed(summary).next().is_none() {
        return;
    }
    page.blank();
    page.sentence("", "Advice");
    for (number, advice) in (1..).zip(listed(summary).take(findings)) {
        let text = format!("{}. {} {}", cost(summary, advice), advice.problem, advice.remedy);
        page.sentence(&format!("{number}. "), &text);
        let places = &advice.places[..places.min(advice.places.len())];
        let times = |place: &Occurrences| counted(place.count, "time", "times");
        let width = places.iter().map(|place| times(place).len()).max().unwrap_or(0);
        for place in places {
            let lead = format!("   {:>8}  {:>width$}  ", duration(place.time_ns), times(place));
            page.sentence(
                &lead,
                &(page.location(&place.location) + &host_meanwhile(place.during.as_deref())),
            );
        }
    }
}
