module @jit_product attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<1x4096xbf16>, %arg1: tensor<4096x32x128xi8>, %arg2: tensor<4096x32xbf16>) -> (tensor<1x4096xbf16> {jax.result_info = "result"}) {
    %0 = stablehlo.convert %arg1 : (tensor<4096x32x128xi8>) -> tensor<4096x32x128xbf16>
    %1 = stablehlo.broadcast_in_dim %arg2, dims = [0, 1] : (tensor<4096x32xbf16>) -> tensor<4096x32x1xbf16>
    %2 = stablehlo.broadcast_in_dim %1, dims = [0, 1, 2] : (tensor<4096x32x1xbf16>) -> tensor<4096x32x128xbf16>
    %3 = stablehlo.multiply %0, %2 : tensor<4096x32x128xbf16>
    %4 = stablehlo.reshape %3 : (tensor<4096x32x128xbf16>) -> tensor<4096x4096xbf16>
    %5 = stablehlo.transpose %4, dims = [1, 0] : (tensor<4096x4096xbf16>) -> tensor<4096x4096xbf16>
    %6 = stablehlo.dot_general %arg0, %5, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x4096xbf16>, tensor<4096x4096xbf16>) -> tensor<1x4096xbf16>
    return %6 : tensor<1x4096xbf16>
  }
}
