//! The library: lazy operations on block-sparse vectors. Each returns at once, and leaves its work to the current scheduler.

use epochal::{Async, Shared, Sum, compute, submit};

pub type Scalar = Shared<f64>;
pub type Block = Shared<Vec<f64>>;

/// Its blocks have uneven lengths, and one that is all zeros is `None`. A clone shares them.
#[derive(Clone)]
pub struct Vector(pub Vec<Option<Block>>);

pub fn scalar(value: f64) -> Scalar {
    Async::new(value).into_shared()
}

pub fn map(x: &Scalar, f: fn(f64) -> f64) -> Scalar {
    compute(x.read(), move |x| f(*x)).into_shared()
}

pub fn dot(x: &Vector, y: &Vector) -> Scalar {
    let mut sum = Async::new(0.0);
    for (x, y) in x.0.iter().zip(&y.0).filter_map(|(x, y)| x.as_ref().zip(y.as_ref())) {
        submit((x.read(), y.read(), sum.reduce_in_order(Sum)), |(x, y, sum)| {
            *sum += x.iter().zip(y).map(|(x, y)| x * y).sum::<f64>();
        });
    }
    sum.into_shared()
}

/// The sum of the vectors, each times its factor.
pub fn combination(terms: &[(&Scalar, &Vector)]) -> Vector {
    let block = |index: usize| {
        let read = |(factor, x): &(&Scalar, &Vector)| {
            x.0[index].as_ref().map(|x| (factor.read(), x.read()))
        };
        let terms = Vec::from_iter(terms.iter().filter_map(read));
        (!terms.is_empty()).then(|| compute(terms, |terms| add_up(&terms)).into_shared())
    };
    Vector((0..terms[0].1.0.len()).map(block).collect())
}

fn add_up(terms: &[(&f64, &Vec<f64>)]) -> Vec<f64> {
    let (factor, first) = terms[0];
    let mut sum = Vec::from_iter(first.iter().map(|x| factor * x));
    for (factor, x) in &terms[1..] {
        sum.iter_mut().zip(*x).for_each(|(sum, x)| *sum += *factor * x);
    }
    sum
}
