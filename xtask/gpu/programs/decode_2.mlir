module @jit_decode_layers attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<5632x2048xbf16>, %arg1: tensor<2048xbf16>, %arg2: tensor<2048xbf16>, %arg3: tensor<2048x5632xbf16>, %arg4: tensor<2048x512xbf16>, %arg5: tensor<2048x2048xbf16>, %arg6: tensor<2048x2048xbf16>, %arg7: tensor<2048x5632xbf16>, %arg8: tensor<2048x512xbf16>, %arg9: tensor<5632x2048xbf16>, %arg10: tensor<2048xbf16>, %arg11: tensor<2048xbf16>, %arg12: tensor<2048x5632xbf16>, %arg13: tensor<2048x512xbf16>, %arg14: tensor<2048x2048xbf16>, %arg15: tensor<2048x2048xbf16>, %arg16: tensor<2048x5632xbf16>, %arg17: tensor<2048x512xbf16>, %arg18: tensor<1x2048x4x128xbf16> {tf.aliasing_output = 0 : i32}, %arg19: tensor<1x2048x4x128xbf16> {tf.aliasing_output = 1 : i32}, %arg20: tensor<1x2048x4x128xbf16> {tf.aliasing_output = 2 : i32}, %arg21: tensor<1x2048x4x128xbf16> {tf.aliasing_output = 3 : i32}, %arg22: tensor<1x2048xbf16>, %arg23: tensor<i32>) -> (tensor<1x2048x4x128xbf16> {jax.result_info = "result[0][0][0]"}, tensor<1x2048x4x128xbf16> {jax.result_info = "result[0][0][1]"}, tensor<1x2048x4x128xbf16> {jax.result_info = "result[0][1][0]"}, tensor<1x2048x4x128xbf16> {jax.result_info = "result[0][1][1]"}, tensor<1x2048xbf16> {jax.result_info = "result[1]"}) {
    %0 = stablehlo.iota dim = 0 : tensor<64xi32>
    %1 = stablehlo.negate %0 : tensor<64xi32>
    %2 = stablehlo.convert %1 : (tensor<64xi32>) -> tensor<64xf32>
    %cst = stablehlo.constant dense<6.400000e+01> : tensor<f32>
    %3 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<64xf32>
    %4 = stablehlo.divide %2, %3 : tensor<64xf32>
    %cst_0 = stablehlo.constant dense<1.000000e+04> : tensor<f32>
    %5 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<64xf32>
    %6 = stablehlo.power %5, %4 : tensor<64xf32>
    %7 = stablehlo.convert %arg23 : (tensor<i32>) -> tensor<f32>
    %8 = stablehlo.broadcast_in_dim %7, dims = [] : (tensor<f32>) -> tensor<64xf32>
    %9 = stablehlo.multiply %8, %6 : tensor<64xf32>
    %10 = stablehlo.cosine %9 : tensor<64xf32>
    %11 = stablehlo.convert %10 : (tensor<64xf32>) -> tensor<64xbf16>
    %12 = stablehlo.sine %9 : tensor<64xf32>
    %13 = stablehlo.convert %12 : (tensor<64xf32>) -> tensor<64xbf16>
    %14 = stablehlo.convert %arg22 : (tensor<1x2048xbf16>) -> tensor<1x2048xf32>
    %15 = stablehlo.multiply %14, %14 : tensor<1x2048xf32>
    %cst_1 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %16 = stablehlo.reduce(%15 init: %cst_1) applies stablehlo.add across dimensions = [1] : (tensor<1x2048xf32>, tensor<f32>) -> tensor<1xf32>
    %17 = stablehlo.broadcast_in_dim %16, dims = [0] : (tensor<1xf32>) -> tensor<1x1xf32>
    %cst_2 = stablehlo.constant dense<2.048000e+03> : tensor<f32>
    %18 = stablehlo.broadcast_in_dim %cst_2, dims = [] : (tensor<f32>) -> tensor<1x1xf32>
    %19 = stablehlo.divide %17, %18 : tensor<1x1xf32>
    %cst_3 = stablehlo.constant dense<9.99999997E-7> : tensor<f32>
    %20 = stablehlo.broadcast_in_dim %cst_3, dims = [] : (tensor<f32>) -> tensor<1x1xf32>
    %21 = stablehlo.add %19, %20 : tensor<1x1xf32>
    %22 = stablehlo.rsqrt %21 : tensor<1x1xf32>
    %23 = stablehlo.broadcast_in_dim %22, dims = [0, 1] : (tensor<1x1xf32>) -> tensor<1x2048xf32>
    %24 = stablehlo.multiply %14, %23 : tensor<1x2048xf32>
    %25 = stablehlo.convert %24 : (tensor<1x2048xf32>) -> tensor<1x2048xbf16>
    %26 = stablehlo.broadcast_in_dim %arg1, dims = [1] : (tensor<2048xbf16>) -> tensor<1x2048xbf16>
    %27 = stablehlo.multiply %25, %26 : tensor<1x2048xbf16>
    %28 = stablehlo.dot_general %27, %arg6, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x2048xbf16>, tensor<2048x2048xbf16>) -> tensor<1x2048xbf16>
    %29 = stablehlo.reshape %28 : (tensor<1x2048xbf16>) -> tensor<1x1x16x128xbf16>
    %30 = stablehlo.dot_general %27, %arg4, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x2048xbf16>, tensor<2048x512xbf16>) -> tensor<1x512xbf16>
    %31 = stablehlo.reshape %30 : (tensor<1x512xbf16>) -> tensor<1x1x4x128xbf16>
    %32 = stablehlo.dot_general %27, %arg8, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x2048xbf16>, tensor<2048x512xbf16>) -> tensor<1x512xbf16>
    %33 = stablehlo.reshape %32 : (tensor<1x512xbf16>) -> tensor<1x1x4x128xbf16>
    %34 = stablehlo.slice %31 [0:1, 0:1, 0:4, 0:64] : (tensor<1x1x4x128xbf16>) -> tensor<1x1x4x64xbf16>
    %35 = stablehlo.slice %31 [0:1, 0:1, 0:4, 64:128] : (tensor<1x1x4x128xbf16>) -> tensor<1x1x4x64xbf16>
    %36 = stablehlo.broadcast_in_dim %11, dims = [3] : (tensor<64xbf16>) -> tensor<1x1x1x64xbf16>
    %37 = stablehlo.broadcast_in_dim %36, dims = [0, 1, 2, 3] : (tensor<1x1x1x64xbf16>) -> tensor<1x1x4x64xbf16>
    %38 = stablehlo.multiply %34, %37 : tensor<1x1x4x64xbf16>
    %39 = stablehlo.broadcast_in_dim %13, dims = [3] : (tensor<64xbf16>) -> tensor<1x1x1x64xbf16>
    %40 = stablehlo.broadcast_in_dim %39, dims = [0, 1, 2, 3] : (tensor<1x1x1x64xbf16>) -> tensor<1x1x4x64xbf16>
    %41 = stablehlo.multiply %35, %40 : tensor<1x1x4x64xbf16>
    %42 = stablehlo.subtract %38, %41 : tensor<1x1x4x64xbf16>
    %43 = stablehlo.broadcast_in_dim %13, dims = [3] : (tensor<64xbf16>) -> tensor<1x1x1x64xbf16>
    %44 = stablehlo.broadcast_in_dim %43, dims = [0, 1, 2, 3] : (tensor<1x1x1x64xbf16>) -> tensor<1x1x4x64xbf16>
    %45 = stablehlo.multiply %34, %44 : tensor<1x1x4x64xbf16>
    %46 = stablehlo.broadcast_in_dim %11, dims = [3] : (tensor<64xbf16>) -> tensor<1x1x1x64xbf16>
    %47 = stablehlo.broadcast_in_dim %46, dims = [0, 1, 2, 3] : (tensor<1x1x1x64xbf16>) -> tensor<1x1x4x64xbf16>
    %48 = stablehlo.multiply %35, %47 : tensor<1x1x4x64xbf16>
    %49 = stablehlo.add %45, %48 : tensor<1x1x4x64xbf16>
    %50 = stablehlo.concatenate %42, %49, dim = 3 : (tensor<1x1x4x64xbf16>, tensor<1x1x4x64xbf16>) -> tensor<1x1x4x128xbf16>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %51 = stablehlo.compare LT, %arg23, %c, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %c_4 = stablehlo.constant dense<2048> : tensor<i32>
    %52 = stablehlo.add %arg23, %c_4 : tensor<i32>
    %53 = stablehlo.select %51, %52, %arg23 : tensor<i1>, tensor<i32>
    %c_5 = stablehlo.constant dense<0> : tensor<i32>
    %c_6 = stablehlo.constant dense<0> : tensor<i32>
    %c_7 = stablehlo.constant dense<0> : tensor<i32>
    %54 = stablehlo.dynamic_update_slice %arg18, %50, %c_5, %53, %c_6, %c_7 : (tensor<1x2048x4x128xbf16>, tensor<1x1x4x128xbf16>, tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<1x2048x4x128xbf16>
    %c_8 = stablehlo.constant dense<0> : tensor<i32>
    %55 = stablehlo.compare LT, %arg23, %c_8, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %c_9 = stablehlo.constant dense<2048> : tensor<i32>
    %56 = stablehlo.add %arg23, %c_9 : tensor<i32>
    %57 = stablehlo.select %55, %56, %arg23 : tensor<i1>, tensor<i32>
    %c_10 = stablehlo.constant dense<0> : tensor<i32>
    %c_11 = stablehlo.constant dense<0> : tensor<i32>
    %c_12 = stablehlo.constant dense<0> : tensor<i32>
    %58 = stablehlo.dynamic_update_slice %arg19, %33, %c_10, %57, %c_11, %c_12 : (tensor<1x2048x4x128xbf16>, tensor<1x1x4x128xbf16>, tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<1x2048x4x128xbf16>
    %59 = stablehlo.slice %29 [0:1, 0:1, 0:16, 0:64] : (tensor<1x1x16x128xbf16>) -> tensor<1x1x16x64xbf16>
    %60 = stablehlo.slice %29 [0:1, 0:1, 0:16, 64:128] : (tensor<1x1x16x128xbf16>) -> tensor<1x1x16x64xbf16>
    %61 = stablehlo.broadcast_in_dim %11, dims = [3] : (tensor<64xbf16>) -> tensor<1x1x1x64xbf16>
    %62 = stablehlo.broadcast_in_dim %61, dims = [0, 1, 2, 3] : (tensor<1x1x1x64xbf16>) -> tensor<1x1x16x64xbf16>
    %63 = stablehlo.multiply %59, %62 : tensor<1x1x16x64xbf16>
    %64 = stablehlo.broadcast_in_dim %13, dims = [3] : (tensor<64xbf16>) -> tensor<1x1x1x64xbf16>
    %65 = stablehlo.broadcast_in_dim %64, dims = [0, 1, 2, 3] : (tensor<1x1x1x64xbf16>) -> tensor<1x1x16x64xbf16>
    %66 = stablehlo.multiply %60, %65 : tensor<1x1x16x64xbf16>
    %67 = stablehlo.subtract %63, %66 : tensor<1x1x16x64xbf16>
    %68 = stablehlo.broadcast_in_dim %13, dims = [3] : (tensor<64xbf16>) -> tensor<1x1x1x64xbf16>
    %69 = stablehlo.broadcast_in_dim %68, dims = [0, 1, 2, 3] : (tensor<1x1x1x64xbf16>) -> tensor<1x1x16x64xbf16>
    %70 = stablehlo.multiply %59, %69 : tensor<1x1x16x64xbf16>
    %71 = stablehlo.broadcast_in_dim %11, dims = [3] : (tensor<64xbf16>) -> tensor<1x1x1x64xbf16>
    %72 = stablehlo.broadcast_in_dim %71, dims = [0, 1, 2, 3] : (tensor<1x1x1x64xbf16>) -> tensor<1x1x16x64xbf16>
    %73 = stablehlo.multiply %60, %72 : tensor<1x1x16x64xbf16>
    %74 = stablehlo.add %70, %73 : tensor<1x1x16x64xbf16>
    %75 = stablehlo.concatenate %67, %74, dim = 3 : (tensor<1x1x16x64xbf16>, tensor<1x1x16x64xbf16>) -> tensor<1x1x16x128xbf16>
    %76 = stablehlo.iota dim = 0 : tensor<2048xi32>
    %77 = stablehlo.broadcast_in_dim %arg23, dims = [] : (tensor<i32>) -> tensor<2048xi32>
    %78 = stablehlo.compare LE, %76, %77, SIGNED : (tensor<2048xi32>, tensor<2048xi32>) -> tensor<2048xi1>
    %79 = stablehlo.broadcast_in_dim %78, dims = [3] : (tensor<2048xi1>) -> tensor<1x1x1x2048xi1>
    %80 = stablehlo.reshape %75 : (tensor<1x1x16x128xbf16>) -> tensor<1x1x4x4x128xbf16>
    %81 = stablehlo.broadcast_in_dim %79, dims = [0, 1, 3, 4] : (tensor<1x1x1x2048xi1>) -> tensor<1x1x1x1x2048xi1>
    %82 = stablehlo.broadcast_in_dim %81, dims = [0, 1, 2, 3, 4] : (tensor<1x1x1x1x2048xi1>) -> tensor<1x1x4x1x2048xi1>
    %83 = stablehlo.dot_general %80, %54, batching_dims = [0, 2] x [0, 2], contracting_dims = [4] x [3], precision = [DEFAULT, DEFAULT], algorithm = <lhs_precision_type = bf16, rhs_precision_type = bf16, accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 1, allow_imprecise_accumulation = false> : (tensor<1x1x4x4x128xbf16>, tensor<1x2048x4x128xbf16>) -> tensor<1x4x1x4x2048xf32>
    %cst_13 = stablehlo.constant dense<0.0883883461> : tensor<f32>
    %84 = stablehlo.broadcast_in_dim %cst_13, dims = [] : (tensor<f32>) -> tensor<1x4x1x4x2048xf32>
    %85 = stablehlo.multiply %83, %84 : tensor<1x4x1x4x2048xf32>
    %c_14 = stablehlo.constant dense<true> : tensor<i1>
    %86 = stablehlo.broadcast_in_dim %c_14, dims = [] : (tensor<i1>) -> tensor<1x4x1x2048xi1>
    %87 = stablehlo.broadcast_in_dim %86, dims = [1, 2, 3, 4] : (tensor<1x4x1x2048xi1>) -> tensor<1x1x4x1x2048xi1>
    %88 = stablehlo.transpose %82, dims = [2, 0, 1, 3, 4] : (tensor<1x1x4x1x2048xi1>) -> tensor<4x1x1x1x2048xi1>
    %89 = stablehlo.broadcast_in_dim %87, dims = [0, 1, 2, 3, 4] : (tensor<1x1x4x1x2048xi1>) -> tensor<4x1x4x1x2048xi1>
    %90 = stablehlo.broadcast_in_dim %88, dims = [0, 1, 2, 3, 4] : (tensor<4x1x1x1x2048xi1>) -> tensor<4x1x4x1x2048xi1>
    %91 = stablehlo.and %89, %90 : tensor<4x1x4x1x2048xi1>
    %cst_15 = stablehlo.constant dense<-2.38197633E+38> : tensor<f32>
    %92 = call @_where(%91, %85, %cst_15) : (tensor<4x1x4x1x2048xi1>, tensor<1x4x1x4x2048xf32>, tensor<f32>) -> tensor<4x1x4x1x2048xf32>
    %cst_16 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %93 = stablehlo.reduce(%92 init: %cst_16) applies stablehlo.maximum across dimensions = [4] : (tensor<4x1x4x1x2048xf32>, tensor<f32>) -> tensor<4x1x4x1xf32>
    %cst_17 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %94 = stablehlo.broadcast_in_dim %cst_17, dims = [] : (tensor<f32>) -> tensor<4x1x4x1xf32>
    %95 = stablehlo.maximum %94, %93 : tensor<4x1x4x1xf32>
    %96 = stablehlo.broadcast_in_dim %95, dims = [0, 1, 2, 3] : (tensor<4x1x4x1xf32>) -> tensor<4x1x4x1x1xf32>
    %97 = stablehlo.broadcast_in_dim %96, dims = [0, 1, 2, 3, 4] : (tensor<4x1x4x1x1xf32>) -> tensor<4x1x4x1x2048xf32>
    %98 = stablehlo.subtract %92, %97 : tensor<4x1x4x1x2048xf32>
    %99 = stablehlo.exponential %98 : tensor<4x1x4x1x2048xf32>
    %cst_18 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %100 = stablehlo.reduce(%99 init: %cst_18) applies stablehlo.add across dimensions = [4] : (tensor<4x1x4x1x2048xf32>, tensor<f32>) -> tensor<4x1x4x1xf32>
    %101 = stablehlo.broadcast_in_dim %100, dims = [0, 1, 2, 3] : (tensor<4x1x4x1xf32>) -> tensor<4x1x4x1x1xf32>
    %102 = stablehlo.broadcast_in_dim %101, dims = [0, 1, 2, 3, 4] : (tensor<4x1x4x1x1xf32>) -> tensor<4x1x4x1x2048xf32>
    %103 = stablehlo.divide %99, %102 : tensor<4x1x4x1x2048xf32>
    %104 = stablehlo.convert %103 : (tensor<4x1x4x1x2048xf32>) -> tensor<4x1x4x1x2048xbf16>
    %105 = stablehlo.dot_general %58, %104, batching_dims = [0, 2] x [1, 2], contracting_dims = [1] x [4], precision = [DEFAULT, DEFAULT] : (tensor<1x2048x4x128xbf16>, tensor<4x1x4x1x2048xbf16>) -> tensor<1x4x128x4x1xbf16>
    %106 = stablehlo.transpose %105, dims = [3, 0, 4, 1, 2] : (tensor<1x4x128x4x1xbf16>) -> tensor<4x1x1x4x128xbf16>
    %107 = stablehlo.transpose %106, dims = [1, 2, 3, 0, 4] : (tensor<4x1x1x4x128xbf16>) -> tensor<1x1x4x4x128xbf16>
    %108 = stablehlo.reshape %107 : (tensor<1x1x4x4x128xbf16>) -> tensor<1x1x16x128xbf16>
    %109 = stablehlo.reshape %108 : (tensor<1x1x16x128xbf16>) -> tensor<1x2048xbf16>
    %110 = stablehlo.dot_general %109, %arg5, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x2048xbf16>, tensor<2048x2048xbf16>) -> tensor<1x2048xbf16>
    %111 = stablehlo.add %arg22, %110 : tensor<1x2048xbf16>
    %112 = stablehlo.convert %111 : (tensor<1x2048xbf16>) -> tensor<1x2048xf32>
    %113 = stablehlo.multiply %112, %112 : tensor<1x2048xf32>
    %cst_19 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %114 = stablehlo.reduce(%113 init: %cst_19) applies stablehlo.add across dimensions = [1] : (tensor<1x2048xf32>, tensor<f32>) -> tensor<1xf32>
    %115 = stablehlo.broadcast_in_dim %114, dims = [0] : (tensor<1xf32>) -> tensor<1x1xf32>
    %cst_20 = stablehlo.constant dense<2.048000e+03> : tensor<f32>
    %116 = stablehlo.broadcast_in_dim %cst_20, dims = [] : (tensor<f32>) -> tensor<1x1xf32>
    %117 = stablehlo.divide %115, %116 : tensor<1x1xf32>
    %cst_21 = stablehlo.constant dense<9.99999997E-7> : tensor<f32>
    %118 = stablehlo.broadcast_in_dim %cst_21, dims = [] : (tensor<f32>) -> tensor<1x1xf32>
    %119 = stablehlo.add %117, %118 : tensor<1x1xf32>
    %120 = stablehlo.rsqrt %119 : tensor<1x1xf32>
    %121 = stablehlo.broadcast_in_dim %120, dims = [0, 1] : (tensor<1x1xf32>) -> tensor<1x2048xf32>
    %122 = stablehlo.multiply %112, %121 : tensor<1x2048xf32>
    %123 = stablehlo.convert %122 : (tensor<1x2048xf32>) -> tensor<1x2048xbf16>
    %124 = stablehlo.broadcast_in_dim %arg2, dims = [1] : (tensor<2048xbf16>) -> tensor<1x2048xbf16>
    %125 = stablehlo.multiply %123, %124 : tensor<1x2048xbf16>
    %126 = stablehlo.dot_general %125, %arg3, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x2048xbf16>, tensor<2048x5632xbf16>) -> tensor<1x5632xbf16>
    %127 = call @silu(%126) : (tensor<1x5632xbf16>) -> tensor<1x5632xbf16>
    %128 = stablehlo.dot_general %125, %arg7, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x2048xbf16>, tensor<2048x5632xbf16>) -> tensor<1x5632xbf16>
    %129 = stablehlo.multiply %127, %128 : tensor<1x5632xbf16>
    %130 = stablehlo.dot_general %129, %arg0, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x5632xbf16>, tensor<5632x2048xbf16>) -> tensor<1x2048xbf16>
    %131 = stablehlo.add %111, %130 : tensor<1x2048xbf16>
    %132 = stablehlo.convert %131 : (tensor<1x2048xbf16>) -> tensor<1x2048xf32>
    %133 = stablehlo.multiply %132, %132 : tensor<1x2048xf32>
    %cst_22 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %134 = stablehlo.reduce(%133 init: %cst_22) applies stablehlo.add across dimensions = [1] : (tensor<1x2048xf32>, tensor<f32>) -> tensor<1xf32>
    %135 = stablehlo.broadcast_in_dim %134, dims = [0] : (tensor<1xf32>) -> tensor<1x1xf32>
    %cst_23 = stablehlo.constant dense<2.048000e+03> : tensor<f32>
    %136 = stablehlo.broadcast_in_dim %cst_23, dims = [] : (tensor<f32>) -> tensor<1x1xf32>
    %137 = stablehlo.divide %135, %136 : tensor<1x1xf32>
    %cst_24 = stablehlo.constant dense<9.99999997E-7> : tensor<f32>
    %138 = stablehlo.broadcast_in_dim %cst_24, dims = [] : (tensor<f32>) -> tensor<1x1xf32>
    %139 = stablehlo.add %137, %138 : tensor<1x1xf32>
    %140 = stablehlo.rsqrt %139 : tensor<1x1xf32>
    %141 = stablehlo.broadcast_in_dim %140, dims = [0, 1] : (tensor<1x1xf32>) -> tensor<1x2048xf32>
    %142 = stablehlo.multiply %132, %141 : tensor<1x2048xf32>
    %143 = stablehlo.convert %142 : (tensor<1x2048xf32>) -> tensor<1x2048xbf16>
    %144 = stablehlo.broadcast_in_dim %arg10, dims = [1] : (tensor<2048xbf16>) -> tensor<1x2048xbf16>
    %145 = stablehlo.multiply %143, %144 : tensor<1x2048xbf16>
    %146 = stablehlo.dot_general %145, %arg15, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x2048xbf16>, tensor<2048x2048xbf16>) -> tensor<1x2048xbf16>
    %147 = stablehlo.reshape %146 : (tensor<1x2048xbf16>) -> tensor<1x1x16x128xbf16>
    %148 = stablehlo.dot_general %145, %arg13, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x2048xbf16>, tensor<2048x512xbf16>) -> tensor<1x512xbf16>
    %149 = stablehlo.reshape %148 : (tensor<1x512xbf16>) -> tensor<1x1x4x128xbf16>
    %150 = stablehlo.dot_general %145, %arg17, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x2048xbf16>, tensor<2048x512xbf16>) -> tensor<1x512xbf16>
    %151 = stablehlo.reshape %150 : (tensor<1x512xbf16>) -> tensor<1x1x4x128xbf16>
    %152 = stablehlo.slice %149 [0:1, 0:1, 0:4, 0:64] : (tensor<1x1x4x128xbf16>) -> tensor<1x1x4x64xbf16>
    %153 = stablehlo.slice %149 [0:1, 0:1, 0:4, 64:128] : (tensor<1x1x4x128xbf16>) -> tensor<1x1x4x64xbf16>
    %154 = stablehlo.broadcast_in_dim %11, dims = [3] : (tensor<64xbf16>) -> tensor<1x1x1x64xbf16>
    %155 = stablehlo.broadcast_in_dim %154, dims = [0, 1, 2, 3] : (tensor<1x1x1x64xbf16>) -> tensor<1x1x4x64xbf16>
    %156 = stablehlo.multiply %152, %155 : tensor<1x1x4x64xbf16>
    %157 = stablehlo.broadcast_in_dim %13, dims = [3] : (tensor<64xbf16>) -> tensor<1x1x1x64xbf16>
    %158 = stablehlo.broadcast_in_dim %157, dims = [0, 1, 2, 3] : (tensor<1x1x1x64xbf16>) -> tensor<1x1x4x64xbf16>
    %159 = stablehlo.multiply %153, %158 : tensor<1x1x4x64xbf16>
    %160 = stablehlo.subtract %156, %159 : tensor<1x1x4x64xbf16>
    %161 = stablehlo.broadcast_in_dim %13, dims = [3] : (tensor<64xbf16>) -> tensor<1x1x1x64xbf16>
    %162 = stablehlo.broadcast_in_dim %161, dims = [0, 1, 2, 3] : (tensor<1x1x1x64xbf16>) -> tensor<1x1x4x64xbf16>
    %163 = stablehlo.multiply %152, %162 : tensor<1x1x4x64xbf16>
    %164 = stablehlo.broadcast_in_dim %11, dims = [3] : (tensor<64xbf16>) -> tensor<1x1x1x64xbf16>
    %165 = stablehlo.broadcast_in_dim %164, dims = [0, 1, 2, 3] : (tensor<1x1x1x64xbf16>) -> tensor<1x1x4x64xbf16>
    %166 = stablehlo.multiply %153, %165 : tensor<1x1x4x64xbf16>
    %167 = stablehlo.add %163, %166 : tensor<1x1x4x64xbf16>
    %168 = stablehlo.concatenate %160, %167, dim = 3 : (tensor<1x1x4x64xbf16>, tensor<1x1x4x64xbf16>) -> tensor<1x1x4x128xbf16>
    %c_25 = stablehlo.constant dense<0> : tensor<i32>
    %169 = stablehlo.compare LT, %arg23, %c_25, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %c_26 = stablehlo.constant dense<2048> : tensor<i32>
    %170 = stablehlo.add %arg23, %c_26 : tensor<i32>
    %171 = stablehlo.select %169, %170, %arg23 : tensor<i1>, tensor<i32>
    %c_27 = stablehlo.constant dense<0> : tensor<i32>
    %c_28 = stablehlo.constant dense<0> : tensor<i32>
    %c_29 = stablehlo.constant dense<0> : tensor<i32>
    %172 = stablehlo.dynamic_update_slice %arg20, %168, %c_27, %171, %c_28, %c_29 : (tensor<1x2048x4x128xbf16>, tensor<1x1x4x128xbf16>, tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<1x2048x4x128xbf16>
    %c_30 = stablehlo.constant dense<0> : tensor<i32>
    %173 = stablehlo.compare LT, %arg23, %c_30, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %c_31 = stablehlo.constant dense<2048> : tensor<i32>
    %174 = stablehlo.add %arg23, %c_31 : tensor<i32>
    %175 = stablehlo.select %173, %174, %arg23 : tensor<i1>, tensor<i32>
    %c_32 = stablehlo.constant dense<0> : tensor<i32>
    %c_33 = stablehlo.constant dense<0> : tensor<i32>
    %c_34 = stablehlo.constant dense<0> : tensor<i32>
    %176 = stablehlo.dynamic_update_slice %arg21, %151, %c_32, %175, %c_33, %c_34 : (tensor<1x2048x4x128xbf16>, tensor<1x1x4x128xbf16>, tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<1x2048x4x128xbf16>
    %177 = stablehlo.slice %147 [0:1, 0:1, 0:16, 0:64] : (tensor<1x1x16x128xbf16>) -> tensor<1x1x16x64xbf16>
    %178 = stablehlo.slice %147 [0:1, 0:1, 0:16, 64:128] : (tensor<1x1x16x128xbf16>) -> tensor<1x1x16x64xbf16>
    %179 = stablehlo.broadcast_in_dim %11, dims = [3] : (tensor<64xbf16>) -> tensor<1x1x1x64xbf16>
    %180 = stablehlo.broadcast_in_dim %179, dims = [0, 1, 2, 3] : (tensor<1x1x1x64xbf16>) -> tensor<1x1x16x64xbf16>
    %181 = stablehlo.multiply %177, %180 : tensor<1x1x16x64xbf16>
    %182 = stablehlo.broadcast_in_dim %13, dims = [3] : (tensor<64xbf16>) -> tensor<1x1x1x64xbf16>
    %183 = stablehlo.broadcast_in_dim %182, dims = [0, 1, 2, 3] : (tensor<1x1x1x64xbf16>) -> tensor<1x1x16x64xbf16>
    %184 = stablehlo.multiply %178, %183 : tensor<1x1x16x64xbf16>
    %185 = stablehlo.subtract %181, %184 : tensor<1x1x16x64xbf16>
    %186 = stablehlo.broadcast_in_dim %13, dims = [3] : (tensor<64xbf16>) -> tensor<1x1x1x64xbf16>
    %187 = stablehlo.broadcast_in_dim %186, dims = [0, 1, 2, 3] : (tensor<1x1x1x64xbf16>) -> tensor<1x1x16x64xbf16>
    %188 = stablehlo.multiply %177, %187 : tensor<1x1x16x64xbf16>
    %189 = stablehlo.broadcast_in_dim %11, dims = [3] : (tensor<64xbf16>) -> tensor<1x1x1x64xbf16>
    %190 = stablehlo.broadcast_in_dim %189, dims = [0, 1, 2, 3] : (tensor<1x1x1x64xbf16>) -> tensor<1x1x16x64xbf16>
    %191 = stablehlo.multiply %178, %190 : tensor<1x1x16x64xbf16>
    %192 = stablehlo.add %188, %191 : tensor<1x1x16x64xbf16>
    %193 = stablehlo.concatenate %185, %192, dim = 3 : (tensor<1x1x16x64xbf16>, tensor<1x1x16x64xbf16>) -> tensor<1x1x16x128xbf16>
    %194 = stablehlo.iota dim = 0 : tensor<2048xi32>
    %195 = stablehlo.broadcast_in_dim %arg23, dims = [] : (tensor<i32>) -> tensor<2048xi32>
    %196 = stablehlo.compare LE, %194, %195, SIGNED : (tensor<2048xi32>, tensor<2048xi32>) -> tensor<2048xi1>
    %197 = stablehlo.broadcast_in_dim %196, dims = [3] : (tensor<2048xi1>) -> tensor<1x1x1x2048xi1>
    %198 = stablehlo.reshape %193 : (tensor<1x1x16x128xbf16>) -> tensor<1x1x4x4x128xbf16>
    %199 = stablehlo.broadcast_in_dim %197, dims = [0, 1, 3, 4] : (tensor<1x1x1x2048xi1>) -> tensor<1x1x1x1x2048xi1>
    %200 = stablehlo.broadcast_in_dim %199, dims = [0, 1, 2, 3, 4] : (tensor<1x1x1x1x2048xi1>) -> tensor<1x1x4x1x2048xi1>
    %201 = stablehlo.dot_general %198, %172, batching_dims = [0, 2] x [0, 2], contracting_dims = [4] x [3], precision = [DEFAULT, DEFAULT], algorithm = <lhs_precision_type = bf16, rhs_precision_type = bf16, accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 1, allow_imprecise_accumulation = false> : (tensor<1x1x4x4x128xbf16>, tensor<1x2048x4x128xbf16>) -> tensor<1x4x1x4x2048xf32>
    %cst_35 = stablehlo.constant dense<0.0883883461> : tensor<f32>
    %202 = stablehlo.broadcast_in_dim %cst_35, dims = [] : (tensor<f32>) -> tensor<1x4x1x4x2048xf32>
    %203 = stablehlo.multiply %201, %202 : tensor<1x4x1x4x2048xf32>
    %c_36 = stablehlo.constant dense<true> : tensor<i1>
    %204 = stablehlo.broadcast_in_dim %c_36, dims = [] : (tensor<i1>) -> tensor<1x4x1x2048xi1>
    %205 = stablehlo.broadcast_in_dim %204, dims = [1, 2, 3, 4] : (tensor<1x4x1x2048xi1>) -> tensor<1x1x4x1x2048xi1>
    %206 = stablehlo.transpose %200, dims = [2, 0, 1, 3, 4] : (tensor<1x1x4x1x2048xi1>) -> tensor<4x1x1x1x2048xi1>
    %207 = stablehlo.broadcast_in_dim %205, dims = [0, 1, 2, 3, 4] : (tensor<1x1x4x1x2048xi1>) -> tensor<4x1x4x1x2048xi1>
    %208 = stablehlo.broadcast_in_dim %206, dims = [0, 1, 2, 3, 4] : (tensor<4x1x1x1x2048xi1>) -> tensor<4x1x4x1x2048xi1>
    %209 = stablehlo.and %207, %208 : tensor<4x1x4x1x2048xi1>
    %cst_37 = stablehlo.constant dense<-2.38197633E+38> : tensor<f32>
    %210 = call @_where(%209, %203, %cst_37) : (tensor<4x1x4x1x2048xi1>, tensor<1x4x1x4x2048xf32>, tensor<f32>) -> tensor<4x1x4x1x2048xf32>
    %cst_38 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %211 = stablehlo.reduce(%210 init: %cst_38) applies stablehlo.maximum across dimensions = [4] : (tensor<4x1x4x1x2048xf32>, tensor<f32>) -> tensor<4x1x4x1xf32>
    %cst_39 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %212 = stablehlo.broadcast_in_dim %cst_39, dims = [] : (tensor<f32>) -> tensor<4x1x4x1xf32>
    %213 = stablehlo.maximum %212, %211 : tensor<4x1x4x1xf32>
    %214 = stablehlo.broadcast_in_dim %213, dims = [0, 1, 2, 3] : (tensor<4x1x4x1xf32>) -> tensor<4x1x4x1x1xf32>
    %215 = stablehlo.broadcast_in_dim %214, dims = [0, 1, 2, 3, 4] : (tensor<4x1x4x1x1xf32>) -> tensor<4x1x4x1x2048xf32>
    %216 = stablehlo.subtract %210, %215 : tensor<4x1x4x1x2048xf32>
    %217 = stablehlo.exponential %216 : tensor<4x1x4x1x2048xf32>
    %cst_40 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %218 = stablehlo.reduce(%217 init: %cst_40) applies stablehlo.add across dimensions = [4] : (tensor<4x1x4x1x2048xf32>, tensor<f32>) -> tensor<4x1x4x1xf32>
    %219 = stablehlo.broadcast_in_dim %218, dims = [0, 1, 2, 3] : (tensor<4x1x4x1xf32>) -> tensor<4x1x4x1x1xf32>
    %220 = stablehlo.broadcast_in_dim %219, dims = [0, 1, 2, 3, 4] : (tensor<4x1x4x1x1xf32>) -> tensor<4x1x4x1x2048xf32>
    %221 = stablehlo.divide %217, %220 : tensor<4x1x4x1x2048xf32>
    %222 = stablehlo.convert %221 : (tensor<4x1x4x1x2048xf32>) -> tensor<4x1x4x1x2048xbf16>
    %223 = stablehlo.dot_general %176, %222, batching_dims = [0, 2] x [1, 2], contracting_dims = [1] x [4], precision = [DEFAULT, DEFAULT] : (tensor<1x2048x4x128xbf16>, tensor<4x1x4x1x2048xbf16>) -> tensor<1x4x128x4x1xbf16>
    %224 = stablehlo.transpose %223, dims = [3, 0, 4, 1, 2] : (tensor<1x4x128x4x1xbf16>) -> tensor<4x1x1x4x128xbf16>
    %225 = stablehlo.transpose %224, dims = [1, 2, 3, 0, 4] : (tensor<4x1x1x4x128xbf16>) -> tensor<1x1x4x4x128xbf16>
    %226 = stablehlo.reshape %225 : (tensor<1x1x4x4x128xbf16>) -> tensor<1x1x16x128xbf16>
    %227 = stablehlo.reshape %226 : (tensor<1x1x16x128xbf16>) -> tensor<1x2048xbf16>
    %228 = stablehlo.dot_general %227, %arg14, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x2048xbf16>, tensor<2048x2048xbf16>) -> tensor<1x2048xbf16>
    %229 = stablehlo.add %131, %228 : tensor<1x2048xbf16>
    %230 = stablehlo.convert %229 : (tensor<1x2048xbf16>) -> tensor<1x2048xf32>
    %231 = stablehlo.multiply %230, %230 : tensor<1x2048xf32>
    %cst_41 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %232 = stablehlo.reduce(%231 init: %cst_41) applies stablehlo.add across dimensions = [1] : (tensor<1x2048xf32>, tensor<f32>) -> tensor<1xf32>
    %233 = stablehlo.broadcast_in_dim %232, dims = [0] : (tensor<1xf32>) -> tensor<1x1xf32>
    %cst_42 = stablehlo.constant dense<2.048000e+03> : tensor<f32>
    %234 = stablehlo.broadcast_in_dim %cst_42, dims = [] : (tensor<f32>) -> tensor<1x1xf32>
    %235 = stablehlo.divide %233, %234 : tensor<1x1xf32>
    %cst_43 = stablehlo.constant dense<9.99999997E-7> : tensor<f32>
    %236 = stablehlo.broadcast_in_dim %cst_43, dims = [] : (tensor<f32>) -> tensor<1x1xf32>
    %237 = stablehlo.add %235, %236 : tensor<1x1xf32>
    %238 = stablehlo.rsqrt %237 : tensor<1x1xf32>
    %239 = stablehlo.broadcast_in_dim %238, dims = [0, 1] : (tensor<1x1xf32>) -> tensor<1x2048xf32>
    %240 = stablehlo.multiply %230, %239 : tensor<1x2048xf32>
    %241 = stablehlo.convert %240 : (tensor<1x2048xf32>) -> tensor<1x2048xbf16>
    %242 = stablehlo.broadcast_in_dim %arg11, dims = [1] : (tensor<2048xbf16>) -> tensor<1x2048xbf16>
    %243 = stablehlo.multiply %241, %242 : tensor<1x2048xbf16>
    %244 = stablehlo.dot_general %243, %arg12, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x2048xbf16>, tensor<2048x5632xbf16>) -> tensor<1x5632xbf16>
    %245 = call @silu(%244) : (tensor<1x5632xbf16>) -> tensor<1x5632xbf16>
    %246 = stablehlo.dot_general %243, %arg16, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x2048xbf16>, tensor<2048x5632xbf16>) -> tensor<1x5632xbf16>
    %247 = stablehlo.multiply %245, %246 : tensor<1x5632xbf16>
    %248 = stablehlo.dot_general %247, %arg9, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x5632xbf16>, tensor<5632x2048xbf16>) -> tensor<1x2048xbf16>
    %249 = stablehlo.add %229, %248 : tensor<1x2048xbf16>
    return %54, %58, %172, %176, %249 : tensor<1x2048x4x128xbf16>, tensor<1x2048x4x128xbf16>, tensor<1x2048x4x128xbf16>, tensor<1x2048x4x128xbf16>, tensor<1x2048xbf16>
  }
  func.func private @_where(%arg0: tensor<4x1x4x1x2048xi1>, %arg1: tensor<1x4x1x4x2048xf32>, %arg2: tensor<f32>) -> tensor<4x1x4x1x2048xf32> {
    %0 = stablehlo.broadcast_in_dim %arg2, dims = [] : (tensor<f32>) -> tensor<1x4x1x2048xf32>
    %1 = stablehlo.broadcast_in_dim %0, dims = [1, 2, 3, 4] : (tensor<1x4x1x2048xf32>) -> tensor<4x1x4x1x2048xf32>
    %2 = stablehlo.transpose %arg1, dims = [3, 0, 1, 2, 4] : (tensor<1x4x1x4x2048xf32>) -> tensor<4x1x4x1x2048xf32>
    %3 = stablehlo.select %arg0, %2, %1 : tensor<4x1x4x1x2048xi1>, tensor<4x1x4x1x2048xf32>
    return %3 : tensor<4x1x4x1x2048xf32>
  }
  func.func private @silu(%arg0: tensor<1x5632xbf16>) -> tensor<1x5632xbf16> {
    %0 = stablehlo.negate %arg0 : tensor<1x5632xbf16>
    %1 = stablehlo.exponential %0 : tensor<1x5632xbf16>
    %cst = stablehlo.constant dense<1.000000e+00> : tensor<bf16>
    %2 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<bf16>) -> tensor<1x5632xbf16>
    %3 = stablehlo.add %2, %1 : tensor<1x5632xbf16>
    %cst_0 = stablehlo.constant dense<1.000000e+00> : tensor<bf16>
    %4 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<bf16>) -> tensor<1x5632xbf16>
    %5 = stablehlo.divide %4, %3 : tensor<1x5632xbf16>
    %6 = stablehlo.multiply %arg0, %5 : tensor<1x5632xbf16>
    return %6 : tensor<1x5632xbf16>
  }
}
