//! What the simulated register did.

pub mod json;

use itertools::Itertools;

use super::registers::Judged;
use super::{Page, words};
use crate::check::registers::Consistency;
use crate::replicate::{
    CLIENTS, Clock, Content, Example, Happening, Lesson, Minority, Run, Setup, Survey, Version,
};

const NO_PROOF: &str = "Where none was found, that is no proof: another schedule may break it.";

fn replica(number: usize) -> char {
    char::from(b'A' + number as u8)
}

fn describe(setup: Setup) -> String {
    let features = [
        Some(format!("N={}, R={}, W={}", setup.replicas, setup.read, setup.write)),
        setup.read_repair.then(|| "read repair".into()),
        setup.sticky.then(|| "sticky clients".into()),
        (setup.clock == Clock::Wall).then(|| format!("wall clocks ±{}", setup.skew)),
        (setup.clock == Clock::Bounded).then(|| format!("commit wait ±{}", setup.skew)),
        setup.partition.map(|minority| {
            format!(
                "the minority {}",
                if minority == Minority::Refuse { "refuses" } else { "answers" }
            )
        }),
    ];
    features.into_iter().flatten().join(", ")
}

fn ratio(part: u64, whole: u64) -> f64 {
    (10.0 * part as f64 / whole.max(1) as f64).round() / 10.0
}

/// Each with its heading and its name in JSON.
fn costs(survey: &Survey) -> [(&'static str, &'static str, f64); 4] {
    let (totals, [reads, writes]) = (&survey.totals, survey.totals.answered);
    [
        ("messages per request", "messages_per_request", ratio(totals.messages, totals.requests())),
        ("ticks per read", "ticks_per_read", ratio(reads.1, reads.0)),
        ("ticks per write", "ticks_per_write", ratio(writes.1, writes.0)),
        ("percent refused", "percent_refused", ratio(100 * totals.refused, totals.requests())),
    ]
}

/// A row for each lesson.
pub fn overview(lessons: &[(Lesson, Survey)], page: &mut Page) {
    let row = |(lesson, survey): &(Lesson, Survey)| {
        let broken = || Consistency::ALL.into_iter().zip(survey.totals.broken);
        let unbroken =
            broken().filter(|(_, count)| *count == 0).map(|(model, _)| model).collect_vec();
        let strongest = unbroken
            .iter()
            .filter(|model| unbroken.iter().filter(|other| other.implies(**model)).count() == 1);
        let [(.., messages), _, (.., ticks), _] = costs(survey);
        vec![
            lesson.name.clone(),
            survey.totals.broken[0].to_string(),
            strongest.map(|model| model.name()).pad_using(1, |_| "-").join(", "),
            format!("{messages:.1}"),
            format!("{ticks:.1}"),
        ]
    };
    let header = [
        "Lesson",
        "Not\nlinearizable",
        "Strongest model with\nno violation found",
        "Messages\na request",
        "Ticks\na write",
    ];
    page.title(&format!(
        "One register on three replicas, in {} seeded schedules",
        lessons.first().map_or(0, |(_, survey)| survey.schedules)
    ));
    page.table(&header.map(String::from), lessons.iter().map(row));
    page.paragraph(NO_PROOF);
    page.gap();
    lessons.iter().for_each(|(lesson, survey)| {
        page.bullet(&format!("{}: {}", lesson.name, describe(survey.setup)))
    });
    page.gap();
    page.paragraph("For a lesson's story and messages: isolab replicate LESSON");
}

pub fn text(lesson: Option<&Lesson>, surveys: &[Survey], page: &mut Page) {
    if let Some(lesson) = lesson {
        page.title(&lesson.name);
        page.paragraph(&lesson.story);
        page.gap();
    }
    let header = [words::count(surveys[0].schedules as usize, "schedule")]
        .into_iter()
        .chain(surveys.iter().map(|survey| describe(survey.setup)));
    let row = |name: &str, cell: &dyn Fn(&Survey) -> String| {
        [name.to_owned()].into_iter().chain(surveys.iter().map(cell)).collect_vec()
    };
    let models = Consistency::ALL.iter().enumerate().map(|(at, model)| {
        row(model.name(), &|survey| match survey.totals.broken[at] {
            0 => "no violation found".into(),
            count => format!("broken in {count}"),
        })
    });
    let prices = costs(&surveys[0])
        .into_iter()
        .enumerate()
        .map(|(at, (name, ..))| row(name, &|survey| format!("{:.1}", costs(survey)[at].2)));
    page.table(&header.collect_vec(), models.chain(prices));
    if surveys.iter().any(|survey| survey.totals.broken.contains(&0)) {
        page.paragraph(NO_PROOF);
    }
    let examples =
        surveys.iter().filter_map(|survey| Some((survey.setup, survey.example.as_ref()?)));
    for (setup, Example { run, history, answer, is_replay }) in
        examples.sorted_by_key(|(_, example)| example.is_replay)
    {
        page.rule(if *is_replay { "The same schedule" } else { "The smallest violation found" });
        page.paragraph(&format!(
            "With {}: {}.",
            describe(setup),
            words::count(run.messages(), "message")
        ));
        if setup.partition.is_some() {
            let minority = words::list((setup.first_of_minority()..setup.replicas).map(replica));
            page.paragraph(&format!(
                "The partition cuts off {minority} from tick {} to {}.",
                run.cut.start, run.cut.end
            ));
        }
        page.gap();
        log(run).for_each(|(tick, line)| page.hanging(&format!("{tick:>5}  "), "         ", &line));
        Judged { history, answer }.evidence(page);
    }
}

fn log(run: &Run) -> impl Iterator<Item = (i64, String)> {
    let version =
        |version: Version| format!("{} (version {})", version.value, version.stamp.unwrap_or(0));
    run.log.iter().map(move |(tick, happening)| {
        let about = |at: &usize| {
            (
                &run.requests[*at],
                CLIENTS[run.requests[*at].client],
                replica(run.requests[*at].coordinator),
            )
        };
        let line = match happening {
            Happening::Asked(at) => {
                let (request, client, via) = about(at);
                format!(
                    "{client} asks {via} to {}",
                    request.writes.map_or("read".into(), |value| format!("write {value}"))
                )
            }
            Happening::Sent(message) => {
                let content = match message.content {
                    Content::Query => "what do you have?".into(),
                    Content::Has(held) => format!("I have {}", version(held)),
                    Content::Store(new) => format!("store {}", version(new)),
                    Content::Stored => "done".into(),
                };
                let fate =
                    message.arrives.map_or("lost".into(), |tick| format!("arrives at {tick}"));
                format!(
                    "  {} → {}  {content:<26} for {}, {fate}",
                    replica(message.from),
                    replica(message.to),
                    about(&message.request).1
                )
            }
            Happening::TimedOut(at) => format!("  {} gives up waiting for a quorum", about(at).2),
            Happening::CommitWait(at, ticks) => {
                format!("  {} waits {ticks} ticks, until the version is surely past", about(at).2)
            }
            Happening::Answered(at) => match about(at) {
                (request, client, via) if request.is_refused => {
                    format!("{client} is refused by {via}")
                }
                (request, client, _) if request.writes.is_some() => {
                    format!("{client}'s write of {} is acknowledged", version(request.version))
                }
                (request, client, _) => format!("{client} reads {}", version(request.version)),
            },
        };
        (*tick, line)
    })
}
