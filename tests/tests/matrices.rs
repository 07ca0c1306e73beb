//! Partitions of faer's and ndarray's matrices.
#![cfg(not(loom))]

use epochal::Sum;
use epochal::anywhere::Submit;
use epochal::partition::DynShape;
use epochal::prelude::*;
use epochal_contract::support::{join, panic_text};
use epochal_contract::tests;
use faer::Mat;
use ndarray::{Array1, Array2, Array3, ArrayD, IxDyn, s};

/// The number of the tile of 2 × 3 that an element lies in.
fn tile_of(row: usize, column: usize) -> usize {
    10 * (row / 2) + column / 3
}

/// Every tile of 5 × 7.
fn tiles() -> impl Iterator<Item = (usize, usize)> {
    (0..3).flat_map(|i| (0..3).map(move |j| (i, j)))
}

tests! {
    fn a_faer_matrix_is_refused_exactly_if_its_strides_overlap() {
        let (s, mut memory) = (DebugScheduler::new(), [0; 64]);
        for (down, across, rows, columns) in (0..400).map(|it| (it % 5, it / 5 % 5, 1 + it / 25 % 4, 1 + it / 100)) {
            let places = (0..rows * columns).map(|it| it % rows * down + it / rows * across);
            let overlaps = std::collections::BTreeSet::from_iter(places).len() < rows * columns;
            // SAFETY: it lies within `memory`, and no element is accessed. faer's safe
            // `from_row_major_slice_with_stride_mut` makes some such matrices too.
            let matrix = unsafe {
                faer::MatMut::from_raw_parts_mut(memory.as_mut_ptr(), rows, columns, down as isize, across as isize)
            };
            let mut parts = Async::scoped(matrix).partition((rows, columns), (1, 1));
            let outcome = s.scope(|scope| drop(scope.submit(parts.write((0, 0)), |_: faer::MatMut<'_, u8>| ())));
            assert_eq!(outcome.is_err_and(|it| it.to_string().contains("overlap itself")), overlaps);
        }
    }

    fn tiles_of_a_faer_matrix_are_views_of_it() {
        let pool = PoolScheduler::new(3).unwrap();
        let mut parts = Async::new(Mat::from_fn(5, 7, |_, _| 0)).partition((5, 7), (2, 3));
        assert_eq!(parts.counts(), (3, 3));
        for (i, j) in tiles() {
            pool.submit(parts.write((i, j)), move |mut tile| tile.fill(10 * i + j));
        }
        let corner = pool.submit(parts.read((1.., 2)), |it| (it.shape(), it[(0, 0)], it[(2, 0)]));
        assert_eq!(join(&pool, corner), ((3, 1), 12, 22));
        assert_eq!(parts.get_wait(..).unwrap(), Mat::from_fn(5, 7, tile_of));

        let text = panic_text(|| pool.submit((parts.read((0, ..)), parts.write((.., 1))), |_| ()));
        assert!(text.contains("a whole and its part"), "{text}");
        assert!(panic_text(|| parts.read((0, 3))).contains("(0, 3) is empty or out of range"));
        assert!(parts.into_whole().get_wait().is_err());
    }

    fn tiles_of_an_array_are_views_of_it() {
        let pool = PoolScheduler::new(3).unwrap();
        let mut parts = Async::new(Array2::zeros((5, 7))).partition((5, 7), (2, 3));
        for (i, j) in tiles() {
            pool.submit(parts.commute((i, j)), move |mut tile| tile += 10 * i + j);
        }
        let expected = Array2::from_shape_fn((5, 7), |(row, column)| tile_of(row, column));
        assert_eq!(parts.get_wait((1, 1..)).unwrap(), expected.slice(s![2..4, 3..]));
        assert_eq!(parts.into_whole().take_wait().unwrap(), expected);
    }

    fn uneven_tiles_can_be_split_again_and_reduced() {
        let pool = PoolScheduler::new(3).unwrap();
        let mut matrix = Async::new(Mat::from_fn(5, 6, |_, _| 0)).partition_unevenly((5, 6), ([1, 4], 3));
        let mut array = Async::new(Array2::<i32>::zeros((5, 6))).partition_unevenly((5, 6), ([1, 4], 3));
        pool.nest((&mut matrix.split((1, ..), (2, [5, 1])), &mut array.split((1, ..), (2, [5, 1]))), |to, (matrix, array)| {
            for _ in 0..300 {
                to.task((matrix.reduce((1, 0), Sum), array.reduce_in_order((1, 0), Sum)), |(mut a, mut b)| {
                    a[(0, 4)] += 1;
                    b[(0, 4)] += 1;
                });
            }
        });
        let expected = |row, column| if (row, column) == (3, 4) { 300 } else { 0 };
        assert_eq!(matrix.get_wait(..).unwrap(), Mat::from_fn(5, 6, expected));
        assert_eq!(array.get_wait(..).unwrap(), Array2::from_shape_fn((5, 6), |(i, j)| expected(i, j)));
    }

    fn an_array_may_have_any_number_of_axes() {
        let pool = PoolScheduler::new(3).unwrap();
        let mut cube = Async::new(Array3::zeros((2, 5, 7))).partition((2, 5, 7), (1, 2, 3));
        let shape = DynShape::new(&[2, 1, 1, 1, 1, 1, 5, 7]);
        let mut tensor = Async::new(ArrayD::zeros(IxDyn(&shape))).partition(shape, DynShape::new(&[1, 1, 1, 1, 1, 1, 2, 3]));
        for (i, j) in tiles() {
            let blocks = (cube.write((1, i, j)), tensor.reduce(DynShape::new(&[1, 0, 0, 0, 0, 0, i, j]), Sum));
            pool.submit(blocks, move |(mut a, mut b)| (a += 10 * i + j, b += 10 * i + j));
        }
        let expected = Array3::from_shape_fn((2, 5, 7), |(layer, row, column)| layer * tile_of(row, column));
        assert_eq!(cube.get_wait((.., 1.., ..=1)).unwrap(), expected.slice(s![.., 2.., ..6]));
        assert!(tensor.get_wait(..).unwrap().iter().eq(&expected));
        assert_eq!(tensor.get_wait([1, 0, 0, 0, 0, 0, 2, 2]).unwrap().sum(), 22);
        assert!(panic_text(|| tensor.read([0, 0])).contains("out of range"));
        assert!(panic_text(|| tensor.split(.., [1, 1])).contains("number of axes"));
        assert!(panic_text(|| DynShape::new(&[1; 33])).contains("32 axes"));

        assert_eq!(Async::new(Array1::from(vec![1, 2, 3])).partition(3, 2).get_wait(1).unwrap()[0], 3);
        assert_eq!(Async::new(ndarray::arr0(4)).partition((), ()).get_wait(..).unwrap()[()], 4);
    }

    fn a_loop_goes_over_the_rows_of_a_part() {
        let pool = PoolScheduler::new(3).unwrap();
        let mut matrix = Async::new(Mat::from_fn(10, 6, |_, _| 0)).partition((10, 6), (10, 3));
        let mut array = Async::new(Array2::zeros((10, 6))).partition((10, 6), (10, 3));
        pool.submit((matrix.write((0, 1)), array.write((0, 1))), |views| {
            epochal::parallel_for(epochal::chunks(views, 4), |(row, (mut a, mut b))| (a.fill(row), b.fill(row)).1);
        });
        let expected = |row: usize, column| if column < 3 { 0 } else { row / 4 * 4 };
        assert_eq!(matrix.get_wait(..).unwrap(), Mat::from_fn(10, 6, expected));
        assert_eq!(array.get_wait(..).unwrap(), Array2::from_shape_fn((10, 6), |(i, j)| expected(i, j)));
    }

    fn borrowed_matrices_may_have_any_strides() {
        let pool = PoolScheduler::new(3).unwrap();
        let (mut mat, mut array) = (Mat::from_fn(7, 5, |_, _| 0), Array2::from_elem((10, 7), 0));
        pool.scope(|scope| {
            let turned = mat.as_mut().transpose_mut().reverse_rows_mut();
            let mut of_mat = Async::scoped(turned).partition((5, 7), (2, 3));
            let mut of_array = Async::scoped(array.slice_mut(s![..;-2, ..])).partition((5, 7), (2, 3));
            for (i, j) in tiles() {
                scope.submit((of_mat.write((i, j)), of_array.write((i, j))), move |(mut a, mut b)| {
                    a.fill(10 * i + j);
                    b.fill(10 * i + j);
                });
            }
        })
        .unwrap();
        assert_eq!(mat, Mat::from_fn(7, 5, |row, column| tile_of(4 - column, row)));
        let expected = |(row, column): (usize, usize)| row % 2 * tile_of((9 - row) / 2, column);
        assert_eq!(array, Array2::from_shape_fn((10, 7), expected));
    }

    fn a_matrix_with_no_rows_or_of_another_shape_is_handled() {
        let parts = Async::new(Mat::from_fn(0, 4, |_, _| 0)).partition((0, 4), (2, 2));
        assert_eq!(parts.get_wait((0, 1)).unwrap().shape(), (0, 2));
        let parts = Async::new(Array2::from_elem((0, 4), 0)).partition((0, 4), (2, 2));
        assert_eq!(parts.get_wait((0, 1)).unwrap().dim(), (0, 2));

        let parts = Async::new(Array2::from_elem((2, 3), 0)).partition((3, 2), (1, 1));
        let error = parts.get_wait(..).unwrap_err().to_string();
        assert!(error.contains("size (2, 3) was partitioned as one of (3, 2)"), "{error}");
    }
}
