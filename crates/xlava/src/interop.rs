//! Arrays of the `ndarray` crate.

use ndarray::{Array, ArrayRef, Dimension};
use xlava_shape::Element;

use crate::{Buffer, Client, Error, Literal, Result};

impl Client {
    /// Copies an array or a view, in any memory order, to the device.
    pub fn upload_ndarray<T: Element, D: Dimension>(&self, array: &ArrayRef<T, D>) -> Result<Buffer> {
        match array.as_slice() {
            Some(elements) => self.upload_slice(array.shape(), elements),
            None => self.upload_slice(array.shape(), &Vec::from_iter(array.iter().copied())),
        }
    }
}

/// Arrays that can be copied into an [`ndarray::Array`].
///
/// ```
/// use xlava::{Client, ToNdarray};
///
/// let matrix = ndarray::array![[1, 2, 3], [4, 5, 6]];
/// let transposed: ndarray::Array2<i32> = Client::new()?.upload_ndarray(&matrix.t())?.to_ndarray()?;
/// assert_eq!(transposed, ndarray::array![[1, 4], [2, 5], [3, 6]]);
/// # Ok::<(), xlava::Error>(())
/// ```
pub trait ToNdarray: sealed::Sealed {
    /// The array, if its elements have the type `T` and its rank suits `D`.
    fn to_ndarray<T: Element, D: Dimension>(&self) -> Result<Array<T, D>>;
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for crate::Literal {}
    impl Sealed for crate::Buffer {}
}

impl ToNdarray for Literal {
    fn to_ndarray<T: Element, D: Dimension>(&self) -> Result<Array<T, D>> {
        let array = Array::from_shape_vec(self.dims(), self.as_slice()?.to_vec()).and_then(Array::into_dimensionality);
        array.map_err(|_| Error::Mismatch(format!("{} has not the rank {}", self.shape(), D::NDIM.unwrap_or(0))))
    }
}

impl ToNdarray for Buffer {
    fn to_ndarray<T: Element, D: Dimension>(&self) -> Result<Array<T, D>> {
        self.to_literal()?.to_ndarray()
    }
}
