project('sum', 'c', 'cpp', 'fortran')
method = get_option('method')
foreach suffix, language : {'c': 'c', 'cpp': 'cpp', 'f90': 'fortran'}
  mpi = dependency('mpi', language: language, method: method)
  executable('sum-' + suffix, 'sum.' + suffix, dependencies: mpi)
endforeach
