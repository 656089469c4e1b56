//! What a round printed: its start and its end, however much lay between.

use crate::suite::values::Text;

const HEAD: usize = 4 << 10;
const TAIL: usize = 8 << 10;
/// Bounds what is kept of a program whose result depends on its output.
const ALL: usize = 64 << 20;

#[derive(Clone, Default)]
pub struct Output {
    head: Vec<u8>,
    tail: Vec<u8>,
    total: u64,
    all: Option<Vec<u8>>,
    forbidden: Vec<String>,
    /// Each forbidden text that has appeared, with the line around it.
    pub matched: Vec<(String, String)>,
}

impl Output {
    pub fn forbidding(texts: &[Text]) -> Self {
        Self { forbidden: texts.iter().map(|text| text.0.clone()).collect(), ..Self::default() }
    }

    pub fn keeping_all(self, keeps_all: bool) -> Self {
        Self { all: keeps_all.then(Vec::new), ..self }
    }

    /// With nothing left out, if that was asked for.
    pub fn whole_text(&self) -> String {
        self.all.as_ref().map_or_else(|| self.text(), |all| String::from_utf8_lossy(all).into_owned())
    }

    pub fn push(&mut self, bytes: &[u8]) {
        if let Some(all) = self.all.as_mut().filter(|all| all.len() < ALL) {
            all.extend_from_slice(bytes);
        }
        self.head.extend(bytes.iter().take(HEAD - self.head.len()));
        self.total += bytes.len() as u64;
        // The tail holds the end of the last read, so a text that straddles two is found.
        self.tail.extend_from_slice(bytes);
        self.forbidden.retain(|text| {
            let found = memchr::memmem::find(&self.tail, text.as_bytes());
            self.matched.extend(found.map(|at| (text.clone(), line_around(&self.tail, at, text.len()))));
            found.is_none()
        });
        let keep = self.forbidden.iter().map(String::len).fold(TAIL, usize::max);
        self.tail.drain(..self.tail.len().saturating_sub(keep));
    }

    pub fn is_flooding(&self) -> bool {
        self.total > (HEAD + TAIL) as u64
    }

    pub fn text(&self) -> String {
        let beyond_head = self.total - self.head.len() as u64;
        let shown = beyond_head.min(self.tail.len() as u64);
        let gap =
            if shown < beyond_head { format!("\n[{} bytes left out]\n", beyond_head - shown) } else { String::new() };
        let bytes = [&self.head, gap.as_bytes(), &self.tail[self.tail.len() - shown as usize..]].concat();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

fn line_around(bytes: &[u8], at: usize, length: usize) -> String {
    let before = bytes[..at].iter().rev().take(200).take_while(|byte| **byte != b'\n').count();
    let after = bytes[at + length..].iter().take(200).take_while(|byte| **byte != b'\n').count();
    String::from_utf8_lossy(&bytes[at - before..at + length + after]).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forbidden_text_is_found_across_reads_and_inside_a_flood() {
        let mut output = Output::forbidding(&[Text("needle".into())]);
        for chunk in [&[b'x'; 100_000][..], b"\na nee", b"dle here\n", &[b'y'; 100_000]] {
            output.push(chunk);
        }
        assert_eq!(output.matched, [("needle".to_owned(), "a needle here".to_owned())]);
        assert!(output.text().contains(&format!("[{} bytes left out]", 200_015 - HEAD - TAIL)));
    }

    #[test]
    fn short_output_is_kept_whole() {
        let text = "line\n".repeat(2_000);
        let mut output = Output::default();
        text.as_bytes().chunks(777).for_each(|chunk| output.push(chunk));
        assert_eq!(output.text(), text);
    }
}
