module @jit_loss attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<1x8192x8x128xbf16>, %arg1: tensor<1x8192x2x128xbf16>, %arg2: tensor<1x8192x2x128xbf16>) -> (tensor<1x8192x8x128xbf16> {jax.result_info = "result[0]"}, tensor<1x8192x2x128xbf16> {jax.result_info = "result[1]"}, tensor<1x8192x2x128xbf16> {jax.result_info = "result[2]"}) {
    %0 = stablehlo.reshape %arg0 : (tensor<1x8192x8x128xbf16>) -> tensor<1x8192x2x4x128xbf16>
    %1 = stablehlo.dot_general %0, %arg1, batching_dims = [0, 2] x [0, 2], contracting_dims = [4] x [3], precision = [DEFAULT, DEFAULT], algorithm = <lhs_precision_type = bf16, rhs_precision_type = bf16, accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 1, allow_imprecise_accumulation = false> : (tensor<1x8192x2x4x128xbf16>, tensor<1x8192x2x128xbf16>) -> tensor<1x2x8192x4x8192xf32>
    %cst = stablehlo.constant dense<0.0883883461> : tensor<f32>
    %2 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<1x2x8192x4x8192xf32>
    %3 = stablehlo.multiply %1, %2 : tensor<1x2x8192x4x8192xf32>
    %c = stablehlo.constant dense<true> : tensor<i1>
    %4 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i1>) -> tensor<1x2x8192x8192xi1>
    %c_0 = stablehlo.constant dense<true> : tensor<i1>
    %5 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i1>) -> tensor<8192x8192xi1>
    %6 = call @tril(%5) : (tensor<8192x8192xi1>) -> tensor<8192x8192xi1>
    %7 = stablehlo.broadcast_in_dim %6, dims = [2, 3] : (tensor<8192x8192xi1>) -> tensor<1x1x8192x8192xi1>
    %8 = stablehlo.broadcast_in_dim %7, dims = [0, 1, 2, 3] : (tensor<1x1x8192x8192xi1>) -> tensor<1x2x8192x8192xi1>
    %9 = stablehlo.and %4, %8 : tensor<1x2x8192x8192xi1>
    %cst_1 = stablehlo.constant dense<-2.38197633E+38> : tensor<f32>
    %10:2 = call @_where(%9, %3, %cst_1) : (tensor<1x2x8192x8192xi1>, tensor<1x2x8192x4x8192xf32>, tensor<f32>) -> (tensor<4x1x2x8192x8192xf32>, tensor<4x1x2x8192x8192xi1>)
    %cst_2 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %11 = stablehlo.reduce(%10#0 init: %cst_2) applies stablehlo.maximum across dimensions = [4] : (tensor<4x1x2x8192x8192xf32>, tensor<f32>) -> tensor<4x1x2x8192xf32>
    %cst_3 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %12 = stablehlo.broadcast_in_dim %cst_3, dims = [] : (tensor<f32>) -> tensor<4x1x2x8192xf32>
    %13 = stablehlo.maximum %12, %11 : tensor<4x1x2x8192xf32>
    %14 = stablehlo.broadcast_in_dim %13, dims = [0, 1, 2, 3] : (tensor<4x1x2x8192xf32>) -> tensor<4x1x2x8192x1xf32>
    %15 = stablehlo.broadcast_in_dim %14, dims = [0, 1, 2, 3, 4] : (tensor<4x1x2x8192x1xf32>) -> tensor<4x1x2x8192x8192xf32>
    %16 = stablehlo.subtract %10#0, %15 : tensor<4x1x2x8192x8192xf32>
    %17 = stablehlo.exponential %16 : tensor<4x1x2x8192x8192xf32>
    %cst_4 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %18 = stablehlo.reduce(%17 init: %cst_4) applies stablehlo.add across dimensions = [4] : (tensor<4x1x2x8192x8192xf32>, tensor<f32>) -> tensor<4x1x2x8192xf32>
    %19 = stablehlo.broadcast_in_dim %18, dims = [0, 1, 2, 3] : (tensor<4x1x2x8192xf32>) -> tensor<4x1x2x8192x1xf32>
    %20 = stablehlo.broadcast_in_dim %19, dims = [0, 1, 2, 3, 4] : (tensor<4x1x2x8192x1xf32>) -> tensor<4x1x2x8192x8192xf32>
    %21 = stablehlo.divide %17, %20 : tensor<4x1x2x8192x8192xf32>
    %22 = stablehlo.multiply %19, %19 : tensor<4x1x2x8192x1xf32>
    %cst_5 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %23 = stablehlo.broadcast_in_dim %cst_5, dims = [] : (tensor<f32>) -> tensor<4x1x2x8192x1xf32>
    %24 = stablehlo.divide %23, %22 : tensor<4x1x2x8192x1xf32>
    %25 = stablehlo.convert %21 : (tensor<4x1x2x8192x8192xf32>) -> tensor<4x1x2x8192x8192xbf16>
    %26 = stablehlo.dot_general %arg2, %25, batching_dims = [0, 2] x [1, 2], contracting_dims = [1] x [4], precision = [DEFAULT, DEFAULT] : (tensor<1x8192x2x128xbf16>, tensor<4x1x2x8192x8192xbf16>) -> tensor<1x2x128x4x8192xbf16>
    %27 = stablehlo.transpose %26, dims = [3, 0, 4, 1, 2] : (tensor<1x2x128x4x8192xbf16>) -> tensor<4x1x8192x2x128xbf16>
    %28 = stablehlo.transpose %27, dims = [1, 2, 3, 0, 4] : (tensor<4x1x8192x2x128xbf16>) -> tensor<1x8192x2x4x128xbf16>
    %29 = stablehlo.reshape %28 : (tensor<1x8192x2x4x128xbf16>) -> tensor<1x8192x8x128xbf16>
    %30 = stablehlo.convert %29 : (tensor<1x8192x8x128xbf16>) -> tensor<1x8192x8x128xf32>
    %cst_6 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %31 = stablehlo.broadcast_in_dim %cst_6, dims = [] : (tensor<f32>) -> tensor<1x8192x8x128xf32>
    %32 = stablehlo.multiply %31, %30 : tensor<1x8192x8x128xf32>
    %cst_7 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %33 = stablehlo.broadcast_in_dim %cst_7, dims = [] : (tensor<f32>) -> tensor<1x8192x8x128xf32>
    %34 = stablehlo.multiply %33, %32 : tensor<1x8192x8x128xf32>
    %35 = stablehlo.convert %34 : (tensor<1x8192x8x128xf32>) -> tensor<1x8192x8x128xbf16>
    %36 = stablehlo.reshape %35 : (tensor<1x8192x8x128xbf16>) -> tensor<1x8192x2x4x128xbf16>
    %37 = stablehlo.transpose %36, dims = [3, 0, 1, 2, 4] : (tensor<1x8192x2x4x128xbf16>) -> tensor<4x1x8192x2x128xbf16>
    %38 = stablehlo.transpose %37, dims = [1, 3, 4, 0, 2] : (tensor<4x1x8192x2x128xbf16>) -> tensor<1x2x128x4x8192xbf16>
    %39 = stablehlo.dot_general %38, %arg2, batching_dims = [0, 1] x [0, 2], contracting_dims = [2] x [3], precision = [DEFAULT, DEFAULT] : (tensor<1x2x128x4x8192xbf16>, tensor<1x8192x2x128xbf16>) -> tensor<1x2x4x8192x8192xbf16>
    %40 = stablehlo.transpose %39, dims = [2, 0, 1, 3, 4] : (tensor<1x2x4x8192x8192xbf16>) -> tensor<4x1x2x8192x8192xbf16>
    %41 = stablehlo.dot_general %38, %25, batching_dims = [0, 1] x [1, 2], contracting_dims = [3, 4] x [0, 3], precision = [DEFAULT, DEFAULT] : (tensor<1x2x128x4x8192xbf16>, tensor<4x1x2x8192x8192xbf16>) -> tensor<1x2x128x8192xbf16>
    %42 = stablehlo.transpose %41, dims = [0, 3, 1, 2] : (tensor<1x2x128x8192xbf16>) -> tensor<1x8192x2x128xbf16>
    %43 = stablehlo.convert %40 : (tensor<4x1x2x8192x8192xbf16>) -> tensor<4x1x2x8192x8192xf32>
    %44 = stablehlo.broadcast_in_dim %24, dims = [0, 1, 2, 3, 4] : (tensor<4x1x2x8192x1xf32>) -> tensor<4x1x2x8192x8192xf32>
    %45 = stablehlo.multiply %43, %44 : tensor<4x1x2x8192x8192xf32>
    %46 = stablehlo.multiply %45, %17 : tensor<4x1x2x8192x8192xf32>
    %cst_8 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %47 = stablehlo.reduce(%46 init: %cst_8) applies stablehlo.add across dimensions = [4] : (tensor<4x1x2x8192x8192xf32>, tensor<f32>) -> tensor<4x1x2x8192xf32>
    %48 = stablehlo.reshape %47 : (tensor<4x1x2x8192xf32>) -> tensor<4x1x2x8192x1xf32>
    %49 = stablehlo.negate %48 : tensor<4x1x2x8192x1xf32>
    %50 = stablehlo.broadcast_in_dim %19, dims = [0, 1, 2, 3, 4] : (tensor<4x1x2x8192x1xf32>) -> tensor<4x1x2x8192x8192xf32>
    %51 = stablehlo.divide %43, %50 : tensor<4x1x2x8192x8192xf32>
    %cst_9 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %52 = stablehlo.reduce(%49 init: %cst_9) applies stablehlo.add across dimensions = [1, 4] : (tensor<4x1x2x8192x1xf32>, tensor<f32>) -> tensor<4x2x8192xf32>
    %53 = stablehlo.broadcast_in_dim %52, dims = [0, 2, 3] : (tensor<4x2x8192xf32>) -> tensor<4x1x2x8192xf32>
    %54 = stablehlo.broadcast_in_dim %53, dims = [0, 1, 2, 3] : (tensor<4x1x2x8192xf32>) -> tensor<4x1x2x8192x8192xf32>
    %55 = stablehlo.add %51, %54 : tensor<4x1x2x8192x8192xf32>
    %56 = stablehlo.multiply %55, %17 : tensor<4x1x2x8192x8192xf32>
    %57 = call @_where_0(%10#1, %56) : (tensor<4x1x2x8192x8192xi1>, tensor<4x1x2x8192x8192xf32>) -> tensor<1x2x8192x4x8192xf32>
    %cst_10 = stablehlo.constant dense<0.0883883461> : tensor<f32>
    %58 = stablehlo.broadcast_in_dim %cst_10, dims = [] : (tensor<f32>) -> tensor<1x2x8192x4x8192xf32>
    %59 = stablehlo.multiply %57, %58 : tensor<1x2x8192x4x8192xf32>
    %60 = stablehlo.dot_general %59, %0, batching_dims = [0, 1] x [0, 2], contracting_dims = [2, 3] x [1, 3], precision = [DEFAULT, DEFAULT], algorithm = <lhs_precision_type = bf16, rhs_precision_type = bf16, accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 1, allow_imprecise_accumulation = false> : (tensor<1x2x8192x4x8192xf32>, tensor<1x8192x2x4x128xbf16>) -> tensor<1x2x8192x128xf32>
    %61 = stablehlo.transpose %60, dims = [0, 2, 1, 3] : (tensor<1x2x8192x128xf32>) -> tensor<1x8192x2x128xf32>
    %62 = stablehlo.convert %61 : (tensor<1x8192x2x128xf32>) -> tensor<1x8192x2x128xbf16>
    %63 = stablehlo.dot_general %59, %arg1, batching_dims = [0, 1] x [0, 2], contracting_dims = [4] x [1], precision = [DEFAULT, DEFAULT], algorithm = <lhs_precision_type = bf16, rhs_precision_type = bf16, accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 1, allow_imprecise_accumulation = false> : (tensor<1x2x8192x4x8192xf32>, tensor<1x8192x2x128xbf16>) -> tensor<1x2x8192x4x128xf32>
    %64 = stablehlo.transpose %63, dims = [0, 2, 1, 3, 4] : (tensor<1x2x8192x4x128xf32>) -> tensor<1x8192x2x4x128xf32>
    %65 = stablehlo.convert %64 : (tensor<1x8192x2x4x128xf32>) -> tensor<1x8192x2x4x128xbf16>
    %66 = stablehlo.reshape %65 : (tensor<1x8192x2x4x128xbf16>) -> tensor<1x8192x8x128xbf16>
    return %66, %62, %42 : tensor<1x8192x8x128xbf16>, tensor<1x8192x2x128xbf16>, tensor<1x8192x2x128xbf16>
  }
  func.func private @tril(%arg0: tensor<8192x8192xi1>) -> tensor<8192x8192xi1> {
    %0 = stablehlo.iota dim = 0 : tensor<8192x8192xi32>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %1 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<8192x8192xi32>
    %2 = stablehlo.add %0, %1 : tensor<8192x8192xi32>
    %3 = stablehlo.iota dim = 1 : tensor<8192x8192xi32>
    %4 = stablehlo.compare GE, %2, %3, SIGNED : (tensor<8192x8192xi32>, tensor<8192x8192xi32>) -> tensor<8192x8192xi1>
    %c_0 = stablehlo.constant dense<false> : tensor<i1>
    %5 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i1>) -> tensor<8192x8192xi1>
    %6 = stablehlo.select %4, %arg0, %5 : tensor<8192x8192xi1>, tensor<8192x8192xi1>
    return %6 : tensor<8192x8192xi1>
  }
  func.func private @_where(%arg0: tensor<1x2x8192x8192xi1>, %arg1: tensor<1x2x8192x4x8192xf32>, %arg2: tensor<f32>) -> (tensor<4x1x2x8192x8192xf32>, tensor<4x1x2x8192x8192xi1>) {
    %0 = stablehlo.broadcast_in_dim %arg2, dims = [] : (tensor<f32>) -> tensor<1x2x8192x8192xf32>
    %1 = stablehlo.broadcast_in_dim %arg0, dims = [1, 2, 3, 4] : (tensor<1x2x8192x8192xi1>) -> tensor<4x1x2x8192x8192xi1>
    %2 = stablehlo.broadcast_in_dim %0, dims = [1, 2, 3, 4] : (tensor<1x2x8192x8192xf32>) -> tensor<4x1x2x8192x8192xf32>
    %3 = stablehlo.transpose %arg1, dims = [3, 0, 1, 2, 4] : (tensor<1x2x8192x4x8192xf32>) -> tensor<4x1x2x8192x8192xf32>
    %4 = stablehlo.select %1, %3, %2 : tensor<4x1x2x8192x8192xi1>, tensor<4x1x2x8192x8192xf32>
    return %4, %1 : tensor<4x1x2x8192x8192xf32>, tensor<4x1x2x8192x8192xi1>
  }
  func.func private @_where_0(%arg0: tensor<4x1x2x8192x8192xi1>, %arg1: tensor<4x1x2x8192x8192xf32>) -> tensor<1x2x8192x4x8192xf32> {
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %0 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<4x1x2x8192x8192xf32>
    %1 = stablehlo.select %arg0, %arg1, %0 : tensor<4x1x2x8192x8192xi1>, tensor<4x1x2x8192x8192xf32>
    %2 = stablehlo.transpose %1, dims = [1, 2, 3, 0, 4] : (tensor<4x1x2x8192x8192xf32>) -> tensor<1x2x8192x4x8192xf32>
    return %2 : tensor<1x2x8192x4x8192xf32>
  }
}
