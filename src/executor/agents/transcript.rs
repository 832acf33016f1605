//! The last thing that a provider said, as a person would read it.

use std::sync::Arc;

use serde_json::Value;

use crate::contract::escapes::Escapes;
use crate::contract::text::one_line;
use crate::output::Log;

/// Enough for several lines of JSON that quote a tool's output.
const TAIL_BYTES: usize = 64 << 10;
const LONGEST: usize = 300;

pub fn latest_line(log: &Arc<Log>) -> Option<String> {
    let tail = log.last_text(TAIL_BYTES);
    // The first line of a full tail is only the end of one.
    let whole_lines =
        tail.split_once('\n').filter(|_| log.end() > TAIL_BYTES as u64).map_or(&*tail, |(_, rest)| rest);
    last_words(whole_lines)
}

fn last_words(text: &str) -> Option<String> {
    let said = text.rsplit(['\n', '\r']).filter_map(readable);
    said.map(|text| one_line(&String::from_utf8_lossy(&Escapes::strip(&text)), LONGEST))
        .find(|text| !text.is_empty())
}

/// A line as it is, unless it is an event of Claude Code's `stream-json`. Of those, only what the model says counts.
fn readable(line: &str) -> Option<String> {
    let Some(event) = serde_json::from_str::<Value>(line).ok().filter(|it| it["session_id"].is_string())
    else {
        return Some(line.to_owned());
    };
    let text = match event["type"].as_str()? {
        "result" => event["result"].as_str()?,
        "assistant" => {
            let block = event["message"]["content"].as_array()?.last()?;
            block["text"].as_str().or(block["name"].as_str())?
        }
        _ => return None,
    };
    Some(text.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_words_are_plain_text() {
        let said = r#"{"type":"assistant","session_id":"s","message":{"content":[{"text":"Reading\nit"}]}}"#;
        let result = r#"{"type":"user","session_id":"s","message":{"content":[{"content":"bytes"}]}}"#;
        assert_eq!(last_words(&format!("{said}\n{result}\n")).unwrap(), "Reading it");
        assert_eq!(last_words("one\n10%\r\x1b[1m20%\x1b[0m\n\x1b[0m \n").unwrap(), "20%");
        assert_eq!(last_words("{\"type\":\"own\"}\n").unwrap(), "{\"type\":\"own\"}");
    }
}
