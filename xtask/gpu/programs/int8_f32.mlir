module @jit_product attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<1x4096xf32>, %arg1: tensor<32x128x4096xi8>, %arg2: tensor<32x4096xf32>) -> (tensor<1x4096xf32> {jax.result_info = "result"}) {
    %0 = stablehlo.convert %arg1 : (tensor<32x128x4096xi8>) -> tensor<32x128x4096xf32>
    %1 = stablehlo.broadcast_in_dim %arg2, dims = [0, 2] : (tensor<32x4096xf32>) -> tensor<32x1x4096xf32>
    %2 = stablehlo.broadcast_in_dim %1, dims = [0, 1, 2] : (tensor<32x1x4096xf32>) -> tensor<32x128x4096xf32>
    %3 = stablehlo.multiply %0, %2 : tensor<32x128x4096xf32>
    %4 = stablehlo.reshape %3 : (tensor<32x128x4096xf32>) -> tensor<4096x4096xf32>
    %5 = stablehlo.dot_general %arg0, %4, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x4096xf32>, tensor<4096x4096xf32>) -> tensor<1x4096xf32>
    return %5 : tensor<1x4096xf32>
  }
}
