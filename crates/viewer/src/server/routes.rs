//! The page's questions, as addresses.

use std::str::FromStr;

use serde::Serialize;

use super::http::{Request, Response};
use crate::{Direction, Document, PAGE, Search, Window};

type Answer<T> = Result<T, Response>;

/// Numbers with commas between them.
fn numbers<T: FromStr>(request: &Request, name: &str) -> Answer<Vec<T>> {
    let words = request.parameter(name).unwrap_or_default().split_terminator(',');
    words
        .map(|word| word.parse().map_err(|_| Response::refusal(400, format!("{name} is not a whole number"))))
        .collect()
}

fn number<T: FromStr>(request: &Request, name: &str) -> Answer<T> {
    numbers(request, name)?.pop().ok_or_else(|| Response::refusal(400, format!("{name} is missing")))
}

fn json(value: impl Serialize) -> Answer<Response> {
    let body = serde_json::to_vec(&value).map_err(|error| Response::refusal(500, error))?;
    Ok(Response { status: 200, kind: "application/json", body })
}

pub fn answer(document: &Document, request: &Request) -> Answer<Response> {
    let text = |name| request.parameter(name).unwrap_or_default().to_owned();
    let trace = || {
        let found = document.traces.get(number::<usize>(request, "trace")?);
        found.ok_or_else(|| Response::refusal(404, "there is no such trace"))
    };
    match &*request.path {
        "/" => Ok(Response { status: 200, kind: "text/html", body: PAGE.into() }),
        "/contents" => json(document.contents()),
        "/overview" => json(trace()?.overview()),
        "/view" => json(trace()?.view(&Window {
            from: number(request, "from")?,
            to: number(request, "to")?,
            columns: number(request, "columns")?,
            rows: numbers(request, "rows")?,
            series: numbers(request, "series")?,
            search: text("search"),
        })),
        "/search" => json(trace()?.search(&Search {
            text: text("text"),
            from: match request.parameter("start") {
                Some(_) => {
                    Some((number(request, "start")?, number(request, "row")?, number(request, "index")?))
                }
                None => None,
            },
            direction: if text("direction") == "backward" { Direction::Backward } else { Direction::Forward },
        })),
        "/statistics" => json(trace()?.statistics(number(request, "from")?, number(request, "to")?)),
        "/details" => match trace()?.details(number(request, "row")?, number(request, "index")?) {
            Ok(details) => json(details),
            Err(error) => Err(Response::refusal(500, format!("cannot read the file again: {error}"))),
        },
        _ => Err(Response::refusal(404, "there is no such page")),
    }
}
