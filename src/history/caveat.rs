//! Things in a file that are taken in a way its author may not expect.

/// However often it occurs, it gets one warning.
#[derive(Default)]
pub struct Caveat {
    first_line: Option<u32>,
    count: usize,
}

impl Caveat {
    pub fn note(&mut self, line: u32) {
        self.first_line.get_or_insert(line);
        self.count += 1;
    }

    pub fn warning(&self, what: &str) -> Option<String> {
        let more =
            if self.count > 1 { format!(" and {} more", self.count - 1) } else { String::new() };
        self.first_line.map(|line| format!("line {line}{more}: {what}"))
    }
}
