//! A schedule as text.

use super::terminal::DIM;
use crate::model::{Location, Row, ScheduleTable};
use crate::text::{count, one_line};
use anstyle::{AnsiColor, Style};

pub fn shape(schedule: &ScheduleTable) -> String {
    let mut text = format!("{}, {}", actors(schedule), count(schedule.switches, "forced switch"));
    for (number, what) in [(schedule.stale_loads, "stale load"), (schedule.spurious_events, "spurious event")] {
        if number > 0 {
            text += &format!(", {}", count(number, what));
        }
    }
    if schedule.on_workers {
        text += "; the tasks run on two workers, as they may in production";
    }
    if schedule.beyond_x86 {
        text += if schedule.stale_loads > 0 {
            "; this needs more reordering than x86 has"
        } else {
            "; x86 does not do this"
        };
    }
    if schedule.left_out > 0 {
        text += &format!("; {} left out", count(schedule.left_out, "step"));
    }
    if schedule.switches_left_out > 0 {
        text += &format!(", with the first {}", count(schedule.switches_left_out, "switch"));
    }
    text
}

fn actors(schedule: &ScheduleTable) -> String {
    let tasks = schedule.threads.iter().filter(|name| name.contains(" task ")).count();
    let threads = count(schedule.threads.len() - tasks, "thread");
    if tasks == 0 { threads } else { format!("{threads}, {}", count(tasks, "task")) }
}

pub fn rows(schedule: &ScheduleTable) -> String {
    let cells = |step: &Row| {
        [&step.thread, &step.location.as_ref().map(Location::to_string).unwrap_or_default(), &step.operation]
            .map(|cell| one_line(cell))
    };
    let rows: Vec<_> = schedule.steps.iter().map(cells).collect();
    let [threads, lines, operations] =
        [0, 1, 2].map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let mut text = String::new();
    for ([thread, line, operation], step) in rows.iter().zip(&schedule.steps) {
        let style = if step.held || step.remark.is_some() { AnsiColor::Yellow.on_default() } else { Style::new() };
        let cells = format!("{thread:threads$}  {line:lines$}  {operation:operations$}");
        text += &match &*step.source {
            "" => format!("      {style}{}{style:#}\n", cells.trim_end()),
            source => format!("      {style}{cells}{style:#}  {DIM}{}{DIM:#}\n", one_line(source)),
        };
        let indent = " ".repeat(threads + 10);
        for (relation, line) in step.further_lines() {
            let (location, source) = (one_line(&line.location.to_string()), one_line(&line.source));
            text += &format!("{indent}{relation} {location}  {DIM}{source}{DIM:#}\n");
        }
        text.extend(step.remark.iter().map(|remark| format!("{indent}{style}^ {}{style:#}\n", one_line(remark))));
    }
    text
}
