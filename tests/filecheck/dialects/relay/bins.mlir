// RUN: ROUNDTRIP

func.func @f(%x: !relay.tensor<2x5x6x3xf32>, %n: !relay.tensor<4xi64>, %b: !relay.tensor<4x7x3xf32>) {
  // CHECK: relay.pool_bins %x, %n, %b, %b kind "sum" bilinear : !relay.tensor<4x7x7x3xf32>
  %s = relay.pool_bins %x, %n, %b, %b kind "sum" bilinear : !relay.tensor<4x7x7x3xf32>
  // CHECK: relay.pool_bins %x, %n, %b, %b kind "max" : !relay.tensor<4x7x7x3xf32>
  %m = relay.pool_bins %x, %n, %b, %b kind "max" : !relay.tensor<4x7x7x3xf32>
  func.return
}
