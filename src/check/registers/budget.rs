//! Effort is counted in steps, so that a slow machine gives the same answer as a fast one.

pub struct Budget(pub u64);

/// The budget has run out.
#[derive(Debug)]
pub struct Spent;

impl Budget {
    pub fn spend(&mut self, steps: usize) -> Result<(), Spent> {
        self.0 = self.0.checked_sub(steps as u64).ok_or(Spent)?;
        Ok(())
    }
}
