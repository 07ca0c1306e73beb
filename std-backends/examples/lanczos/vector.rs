//! The library: lazy operations on block-sparse vectors. Each returns at once, and leaves its work to the current scheduler.

use epochal::{Async, Shared, Sum, compute, submit};

pub type Scalar = Shared<f64>;
pub type Block = Async<Vec<f64>>;

/// Its blocks have uneven lengths, and one that is all zeros is `None`.
pub struct Vector(pub Vec<Option<Block>>);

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

/// `y - a x`, in the memory of `y`.
pub fn subtract(mut y: Vector, a: &Scalar, x: &Vector) -> Vector {
    for (y, x) in y.0.iter_mut().zip(&x.0).filter_map(|(y, x)| Some((y, x.as_ref()?))) {
        let y = y.get_or_insert_with(|| compute(x.read(), |x| vec![0.0; x.len()]));
        submit((y.write(), a.read(), x.read()), |(y, &a, x)| {
            y.iter_mut().zip(x).for_each(|(y, x)| *y -= a * x);
        });
    }
    y
}

/// `a x`, in the memory of `x`.
pub fn scale(a: &Scalar, mut x: Vector) -> Vector {
    for x in x.0.iter_mut().flatten() {
        submit((a.read(), x.write()), |(&a, x)| x.iter_mut().for_each(|x| *x *= a));
    }
    x
}
