//! A rank's partial result during a reduction, and the rounds on a [`Cube`] that several reductions share.

use super::prelude::*;

/// Starts as the rank's input, which is never copied or written, and moves to the output at the first merge. The
/// ranges of later merges must lie within those of earlier ones.
pub struct Partial<'a> {
    input: &'a Buffer,
    /// Allocated at first use, on a rank that has no receive buffer.
    output: Option<Buffer>,
    in_output: bool,
    spare: Option<Buffer>,
    op: &'a Reduction,
}

impl<'a> Partial<'a> {
    pub fn new(input: &'a Buffer, output: Option<&Buffer>, op: &'a Reduction) -> Self {
        let in_output = output.is_some_and(|output| output.base() == input.base());
        Self { input, output: output.cloned(), in_output, spare: None, op }
    }

    pub fn of(operands: &'a Operands) -> Self {
        Self::new(operands.input(), Some(&operands.recv), &operands.op)
    }

    pub fn all(&self) -> Range<usize> {
        0..self.input.count()
    }

    pub fn value(&self, range: Range<usize>) -> Buffer {
        part(self.output.as_ref().filter(|_| self.in_output).unwrap_or(self.input), range)
    }

    /// Where another rank's operand for `range` should be received.
    pub fn landing(&mut self, range: Range<usize>) -> Result<Buffer> {
        let (room, count, range) = match self.in_output {
            true => (&mut self.spare, range.len(), 0..range.len()),
            false => (&mut self.output, self.input.count(), range),
        };
        match room {
            Some(room) => Ok(part(room, range)),
            None => Ok(part(room.insert(Buffer::scratch(count, self.input.datatype())?), range)),
        }
    }

    /// Reduces what arrived in `landed` into `range`, on the left if it came from lower ranks.
    pub fn merge(&mut self, range: Range<usize>, landed: &Buffer, from_below: bool) {
        let own = self.value(range);
        let result = if self.in_output { &own } else { landed };
        let (left, right) = if from_below { (landed, &own) } else { (&own, landed) };
        self.op.combine(left, right, result);
        self.in_output = true;
    }

    /// Moves the value to the receive buffer, if no merge has.
    pub fn settle(&mut self) -> Result<()> {
        match &self.output {
            Some(output) if !std::mem::replace(&mut self.in_output, true) => output.copy_from(self.input),
            _ => Ok(()),
        }
    }

    /// Receives the whole operand of rank `from`, and merges it.
    pub async fn absorb<N: Network>(&mut self, step: Step<'_, N>, from: usize) -> Result<()> {
        let landing = self.landing(self.all())?;
        step.recv_block(from, &landing, true).await?;
        self.merge(self.all(), &landing, from < step.rank());
        Ok(())
    }

    /// Sends the elements `give` to `partner`, and merges its elements `keep`.
    pub async fn trade<N: Network>(
        &mut self, step: Step<'_, N>, partner: usize, give: Range<usize>, keep: Range<usize>,
    ) -> Result<()> {
        let landing = self.landing(keep.clone())?;
        step.exchange(partner, &self.value(give), partner, &landing).await?;
        self.merge(keep, &landing, partner < step.rank());
        Ok(())
    }

    /// Leaves each corner's value with the rank that stands for it. Returns whether this rank does.
    pub async fn fold<N: Network>(&mut self, step: Step<'_, N>, cube: Cube) -> Result<bool> {
        match cube.twin(step.rank()) {
            None => Ok(true),
            Some(twin) if cube.stands(step.rank()) => self.absorb(step, twin).await.map(|()| true),
            Some(twin) => step.send(twin, &self.value(self.all())).await.map(|()| false),
        }
    }

    /// Recursive halving among the corners, which leaves each with the result for the piece [`Cube::mirror`].
    pub async fn halve<N: Network>(
        &mut self, step: Step<'_, N>, cube: Cube, start: impl Fn(usize) -> usize,
    ) -> Result<()> {
        let corner = cube.corner_of(step.rank());
        for distance in distances(cube.corners) {
            let (give, keep) = halves(cube, corner, distance, &start);
            self.trade(step, cube.partner(step.rank(), distance), give, keep).await?;
        }
        Ok(())
    }
}

/// The elements that `corner` gives away and keeps across the edge of length `distance`. Piece `i` begins at `start(i)`.
pub fn halves(
    cube: Cube, corner: usize, distance: usize, start: impl Fn(usize) -> usize,
) -> (Range<usize>, Range<usize>) {
    let elements = |pieces: Range<usize>| start(pieces.start)..start(pieces.end);
    (elements(cube.kept(corner ^ distance, distance)), elements(cube.kept(corner, distance)))
}
